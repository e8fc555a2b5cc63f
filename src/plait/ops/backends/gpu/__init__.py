"""The GPU back end: steps that emit records, and the CUDA kernels that the records name."""
