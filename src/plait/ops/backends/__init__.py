"""The implementations of the steps: for the CPU, for GPUs, and the checks of debug mode."""
