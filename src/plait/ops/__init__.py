"""The operators, each declared once. Internal: users reach them through `plait.nd`.

families       the operators themselves
specs, plans   what a rule is given, and what it returns
declaration    the record of an operator; `binding` makes it callable, through `compiler`
steps, cpu     the steps that kernels are written in, and how the CPU does them
launches       a plan on a GPU, whose steps are in `device_steps`, `cuda` and `simulated_steps`
"""
