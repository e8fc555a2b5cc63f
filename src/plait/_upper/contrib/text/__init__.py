"""`mx.contrib.text`: counts tokens, and numbers them."""

from plait import _mxnet
from plait._upper.contrib.text import utils, vocab

__all__ = ["utils", "vocab"]

__getattr__ = _mxnet.module_getattr(__name__)
