"""The operators, each declared once. Internal: users reach them through `plait.nd` and `plait.np`.

families, np   the operators themselves
specs, plans   what a rule is given, and what it returns, with its `gradients`
attributes     readers for a rule's arguments
declaration    the record of an operator; `binding` makes it callable, through `compiler`
steps, cpu     the steps that kernels are written in, and how the CPU does them
launches       a plan on a GPU, whose steps are in `device_steps`, `cuda` and `simulated_steps`
inspection     the checks of debug mode
"""
