"""Gluon's less common layers and cells."""

from plait import _mxnet
from plait._upper.gluon.contrib import nn, rnn

__all__ = ["nn", "rnn"]

__getattr__ = _mxnet.module_getattr(__name__)
