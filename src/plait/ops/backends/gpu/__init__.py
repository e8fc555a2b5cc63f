"""The GPU back end: steps that lay down records, and the CUDA kernels that the records name."""
