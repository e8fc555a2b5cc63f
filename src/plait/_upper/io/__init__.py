"""`mx.io`: iterators that give batches to a `Module`."""

import importlib as _importlib
import typing as _typing

from plait._mxnet import module_getattr as _module_getattr
from plait._upper.io._arrays import CSVIter, MNISTIter, NDArrayIter
from plait._upper.io._base import DataBatch, DataDesc, DataIter
from plait._upper.io._wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageRecordIter",
    "MNISTIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]


def __getattr__(name: str) -> _typing.Any:
    if name == "ImageRecordIter":  # it builds on `image`, which builds on this package
        return _importlib.import_module("plait._upper.image._record_iterator").ImageRecordIter
    return _module_getattr(__name__)(name)
