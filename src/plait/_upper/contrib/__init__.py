"""`mx.contrib`. Its `nd` and `sym` are other names for `nd.contrib` and `sym.contrib`."""

from plait import _mxnet

__getattr__ = _mxnet.module_getattr(__name__)
