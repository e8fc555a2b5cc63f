"""GPUs. All the logic sits above a small driver interface, so it runs the same with no GPU.

driver               the interface; `cuda` and `simulated` implement it
probe                why a CUDA device cannot be used
device               an open GPU
streams, blocks      the order of work on a device, and the reuse of its memory
tasks                how a task of the engine is launched, and later finished
"""
