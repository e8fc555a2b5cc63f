"""Plait has no automatic mixed precision, but scripts import this even when they do not use it."""

from plait import _mxnet

_amp_initialized = False  # GluonNLP reads it

__getattr__ = _mxnet.module_getattr(__name__)
