"""`mxnet.npx`: the operators of `nd`, for the arrays of `mxnet.np`."""

import math as _math
from typing import Any as _Any

from plait import ndarray as _nd
from plait import np as _np
from plait import npx as _npx
from plait._upper.numpy._array import as_mxnet as _as_mxnet
from plait._upper.numpy._array import returning_mxnet as _returning_mxnet
from plait._upper.numpy_extension import image, random
from plait._upper.util import use_np
from plait.context import gpu_memory_info
from plait.engine._errors import ArgumentError as _ArgumentError
from plait.ops.core import attributes as _attributes

_OPERATORS = {
    **{name: getattr(_npx, name) for name in (*_npx._OPERATORS, "load")},
    "arange_like": _nd.contrib.arange_like,
    "multibox_detection": _nd.contrib.MultiBoxDetection,
    "multibox_prior": _nd.contrib.MultiBoxPrior,
    "multibox_target": _nd.contrib.MultiBoxTarget,
    "rnn": _nd.RNN,
}

globals().update({name: getattr(_npx, name) for name in _npx.__all__ if name != "use_np"})
globals().update({name: _returning_mxnet(function) for name, function in _OPERATORS.items()})

__all__ = ["gpu_memory_info", "image", "nonzero", "random", "reshape", "use_np"]
__all__ += sorted({*_npx.__all__, *_OPERATORS} - {"use_np"})


def nonzero(a: _Any) -> _Any:
    """The position of each element that is not zero, as a row."""
    return _as_mxnet(_np.argwhere(a))


def reshape(a: _Any, newshape: _Any, reverse: bool = False, order: str = "C") -> _Any:
    """A copy in a new shape, in which these codes stand for the sizes of `a`, taken in order.

    -1 is inferred, -2 copies one, -3 drops one of size 1, -4 copies the rest, -5 multiplies two,
    and -6 splits one into the next two numbers. `reverse` reads both shapes from the right.
    """
    _attributes.choice("npx.reshape: order", order, ["C"])
    step = -1 if reverse else 1
    codes = [*_attributes.integers("npx.reshape: newshape", newshape, lowest=-6)[::step]]
    old = [*a.shape[::step]]
    new: list[int] = []
    while codes:
        code = codes.pop(0)
        count = len(old) if code == -4 else 2 if code == -5 else 1
        sizes, old = old[:count], old[count:]
        if code < -1 and (len(sizes) < count or (code == -3 and sizes != [1])):
            raise _ArgumentError(f"npx.reshape: code {code} of {newshape} does not fit {a.shape}")
        if code == -6:
            new += _np.empty(sizes[0], bool).reshape(codes[:2]).shape
            del codes[:2]
        else:
            new += {-2: sizes, -3: [], -4: sizes, -5: [_math.prod(sizes)]}.get(code, [code])
    return _as_mxnet(a).reshape(new[::step]).copy()
