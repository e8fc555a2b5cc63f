"""`mx.mod`: trains and runs a symbol."""

from plait import _mxnet
from plait._upper.module._base import BaseModule
from plait._upper.module._bucketing import BucketingModule
from plait._upper.module._module import Module

__all__ = ["BaseModule", "BucketingModule", "Module"]

__getattr__ = _mxnet.module_getattr(__name__)
