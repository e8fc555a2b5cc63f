"""Functions about complex numbers that need no rule of their own."""

from plait.engine._errors import ArgumentTypeError
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._conversion import asarray
from plait.np._operators import op
from plait.np.rules import elementwise
from plait.ops.dispatch.binding import bind

__all__ = ["angle", "iscomplex", "iscomplexobj", "isreal", "isrealobj"]

# These give a view also of an array with no axes.
_real, _imag = bind(elementwise.real, ndarray), bind(elementwise.imag, ndarray)


def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The angle from the positive real axis, from -pi to pi, or with `deg` in degrees."""
    z = asarray(z)
    radians = op.arctan2(z.imag if iscomplexobj(z) else 0, z.real)
    return op.degrees(radians) if deg else radians


def iscomplex(x: ArrayLike) -> Array:
    """Whether each element has an imaginary part other than 0."""
    return op.not_equal(op.imag(x), 0)


def isreal(x: ArrayLike) -> Array:
    """Whether each element has an imaginary part of 0."""
    return op.equal(op.imag(x), 0)


def iscomplexobj(x: ArrayLike) -> bool:
    """Whether the dtype is complex, whatever the values."""
    return bool((x if hasattr(x, "dtype") else asarray(x)).dtype.kind == "c")


def isrealobj(x: ArrayLike) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def get_real(self: ndarray) -> Array:
    """A view of the real parts, or the array itself if it is real."""
    if self.dtype.kind != "c":
        return self
    return _real(self) if type(self) is ndarray else op.real(self)


def get_imag(self: ndarray) -> Array:
    """A view of the imaginary parts, or zeros if the array is real."""
    return _imag(self) if type(self) is ndarray else op.imag(self)


def set_real(self: ndarray, value: ArrayLike) -> None:
    _real(self)[...] = value


def set_imag(self: ndarray, value: ArrayLike) -> None:
    if self.dtype.kind != "c":
        raise ArgumentTypeError(f"an array of {self.dtype} has no imaginary part to set")
    _imag(self)[...] = value
