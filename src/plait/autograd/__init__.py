"""Gradients, by recording operators and running them backward, with MXNet's names."""

from plait import _mxnet
from plait.autograd import _writes as _writes  # importing it gives the core its callbacks
from plait.autograd._autograd import (
    backward,
    grad,
    is_recording,
    is_training,
    mark_variables,
    pause,
    predict_mode,
    record,
    set_recording,
    set_training,
    train_mode,
)
from plait.autograd._function import Function

__all__ = [
    "Function",
    "backward",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]

__getattr__ = _mxnet.module_getattr(__name__)
