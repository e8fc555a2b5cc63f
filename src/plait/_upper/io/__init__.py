"""`mx.io`: iterators that give batches to a `Module`."""

from plait._mxnet import module_getattr as _module_getattr
from plait._upper.io._arrays import CSVIter, MNISTIter, NDArrayIter
from plait._upper.io._base import DataBatch, DataDesc, DataIter
from plait._upper.io._wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "MNISTIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]

__getattr__ = _module_getattr(__name__)
