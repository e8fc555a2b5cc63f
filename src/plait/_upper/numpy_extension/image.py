"""`mxnet.npx.image`: the operators of `nd.image`."""

from plait._upper.numpy._array import returning_mxnet as _returning_mxnet
from plait.ndarray import image as _image

__all__ = [name for name, value in vars(_image).items() if hasattr(value, "_operator")]

globals().update({name: _returning_mxnet(getattr(_image, name)) for name in __all__})
