"""GPUs. Streams, events and memory are in `native/`, above one table of the driver's functions.

probe, libraries   finding the cards and NVIDIA's libraries, or the reason why not
device             an open GPU
array_library      how CuPy runs inside a task
simulator          another driver, on host memory, and a stand-in for CuPy

In `native/`, start with `operator_run.cpp`, which is the life of one GPU operator. `stream.h`
explains positions and events, `block.h` the ordering of memory, `device_task.h` late failures, and
`allocation_queue.h` what happens when the device is full.
"""
