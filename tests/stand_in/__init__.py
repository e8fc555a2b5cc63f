"""Stand-ins for NVIDIA's driver and cuBLAS, on which the whole CUDA path runs without a card.

`python tests/stand_in PROGRAM [ARGUMENT...]` runs any program on them.
"""
