"""The steps on the CPU. The kernels are in `native/`."""
