"""The CPU back end. `steps.py` chooses the kernels, which are in `native/`.

How a step is divided into chunks depends only on shapes, and so does the pairwise tree in which a
reduction is combined. So results do not depend on the number of threads (P5).

The plain loops are compiled for several instruction sets, and never fuse or reorder arithmetic, so
all give the same bits. The routines in `native/vector/` (exp, activations, softmax, row searches
and the common random draws) do use fused multiply-adds, so their last bit may differ between
machines. On one machine it does not depend on where an element lies.

Matrix products run on tiles, in a private single-threaded OpenBLAS. Its LAPACK does the
factorisations in `factorising.py`, one matrix or one block of columns to a thread.
"""
