"""The operators, each declared once. Internal: users reach them through `plait.nd` and `plait.np`.

core       what a rule is written with
backends   the steps that kernels are made of, on the CPU and on GPUs
dispatch   from a call to a task
library    the operators themselves
"""
