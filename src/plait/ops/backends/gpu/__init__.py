"""The GPU back end: steps that emit commands, and the CUDA kernels that those launch.

planning, programs        from a plan to a program: stages that enqueue commands, copy or wait
steps, commands           the steps as a whole, and the kinds of command that they emit
mapping, indexing, ranking, reducing, sampling, softmax, factorising
                          one family of steps each, with its CUDA source in `kernels/`
expressions, functions    element-wise kernels, generated from short register programs
arguments, tiling         kernel arguments, and how work is divided among blocks
solvers                   calls of cuSOLVER and cuBLAS through CuPy
sources, compiling, nvrtc, disk_cache, loading
                          from source text to a function on the device
native/                   enqueuing the commands, and copies to and from the host
"""
