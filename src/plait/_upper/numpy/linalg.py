"""`mxnet.np.linalg`."""

from plait._upper.numpy._array import adapted as _adapted
from plait.np import linalg as _linalg

__all__ = [*_linalg.__all__]

for _name in __all__:
    _value = getattr(_linalg, _name)
    globals()[_name] = _value if isinstance(_value, type) else _adapted(_value)
