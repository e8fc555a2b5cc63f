"""GPUs. Streams, events and memory are in `native/`, above one table of the driver's functions.

probe, libraries   finding the cards and NVIDIA's libraries, or the reason why not
device             an open GPU
library            how CuPy runs within a task
simulator          another driver, on host memory, and a stand-in for CuPy
"""
