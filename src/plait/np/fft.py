"""Discrete Fourier transforms, with the names and the results of `numpy.fft`.

A transform of float16, float32 or complex64 is computed in single precision, and any other in
double. `n` and `s` first crop the input, or pad it with zeros. `norm` says which direction is
divided by the number of points: "backward", the default, "forward", or with "ortho" each by
its square root.
"""

from collections.abc import Sequence
from typing import Any

from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, named
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._conversion import asarray, to_python
from plait.np._operators import op
from plait.np.rules.fourier import OPPOSITE_NORM
from plait.ops.core import attributes
from plait.ops.core.dtypes import float16

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Sizes = Sequence[int] | None


def _transform(name: str, kind: str, a: ArrayLike, n: Any, axis: Any, norm: Any) -> Array:
    a = a if type(a) is ndarray else asarray(a)
    try:
        result = op.fourier_transform(a, kind, n, axis, "backward" if norm is None else norm)
    except PlaitError as error:
        raise type(error)(str(error).replace("fourier_transform", f"fft.{name}", 1)) from None
    return result.astype(float16) if kind == "irfft" and a.dtype == float16 else result


def _store(name: str, result: Array, out: Any) -> Array:
    if out is None:
        return result
    if not isinstance(out, ndarray):
        raise ArgumentTypeError(f"np.fft.{name}: out must be an array, not {type(out).__name__}")
    if out.shape != result.shape:
        raise ArgumentError(
            f"np.fft.{name}: the result has shape {result.shape}, but out has {out.shape}"
        )
    return op.positive(result, out)


def _opposite(norm: Any) -> Any:
    return "forward" if norm is None else OPPOSITE_NORM.get(str(norm), norm)


def fft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None
) -> Array:
    """The transform along `axis`."""
    return _store("fft", _transform("fft", "fft", a, n, axis, norm), out)


def ifft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None
) -> Array:
    """The inverse of `fft`."""
    return _store("ifft", _transform("ifft", "ifft", a, n, axis, norm), out)


def rfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None
) -> Array:
    """The transform of real values along `axis`, for the `n // 2 + 1` frequencies from 0 up."""
    return _store("rfft", _transform("rfft", "rfft", a, n, axis, norm), out)


def irfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None
) -> Array:
    """The inverse of `rfft`. It gives `n` real values, by default an even number."""
    return _store("irfft", _transform("irfft", "irfft", a, n, axis, norm), out)


def hfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None
) -> Array:
    """The real transform of a Hermitian signal of `n` points, of which `a` has the first half."""
    result = _transform("hfft", "irfft", op.conjugate(a), n, axis, _opposite(norm))
    return _store("hfft", result, out)


def ihfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: Any = None, out: Any = None
) -> Array:
    """The inverse of `hfft`."""
    result = op.conjugate(_transform("ihfft", "rfft", a, n, axis, _opposite(norm)))
    return _store("ihfft", result, out)


def _transform_axes(name: str, a: ArrayLike, s: Any, axes: Any, norm: Any, out: Any) -> Array:
    """The axes are taken in NumPy's order, which decides the rounding."""
    a, kind = asarray(a), name[:-1]
    with named(f"np.fft.{name}"):
        sizes = None if s is None else [*map(to_python, attributes.items(to_python(s)))]
        if axes is None:
            axes = range(-(a.ndim if sizes is None else len(sizes)), 0)
        axes = [attributes.axis_of(a.shape, each) for each in attributes.items(to_python(axes))]
        if sizes is None:
            sizes = [a.shape[axis] for axis in axes]
            if kind == "irfft" and axes:
                sizes[-1] = 2 * (sizes[-1] - 1)
        if len(sizes) != len(axes):
            raise ArgumentError(f"there are {len(sizes)} sizes in s, but {len(axes)} axes")
        if not axes and "r" in kind:
            raise ArgumentError("a real transform needs at least one axis")

    steps = [
        (kind.replace("r", ""), a.shape[axis] if n == -1 else n, axis)
        for n, axis in zip(sizes, axes, strict=True)
    ]
    if steps:
        steps[-1] = (kind, *steps[-1][1:])
    for each, n, axis in steps if kind == "irfft" else reversed(steps):
        a = _transform(name, each, a, n, axis, norm)
    return _store(name, a, out)


def fftn(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = None, norm: Any = None, out: Any = None
) -> Array:
    """`fft` along each of `axes`, by default all of them, or the last `len(s)`."""
    return _transform_axes("fftn", a, s, axes, norm, out)


def ifftn(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = None, norm: Any = None, out: Any = None
) -> Array:
    """The inverse of `fftn`."""
    return _transform_axes("ifftn", a, s, axes, norm, out)


def rfftn(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = None, norm: Any = None, out: Any = None
) -> Array:
    """`rfft` along the last of `axes`, and `fft` along the others."""
    return _transform_axes("rfftn", a, s, axes, norm, out)


def irfftn(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = None, norm: Any = None, out: Any = None
) -> Array:
    """The inverse of `rfftn`. `s` has the sizes of the real result."""
    return _transform_axes("irfftn", a, s, axes, norm, out)


def fft2(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: Any = None, out: Any = None
) -> Array:
    """`fftn`, by default along the last two axes."""
    return _transform_axes("fft2", a, s, axes, norm, out)


def ifft2(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: Any = None, out: Any = None
) -> Array:
    """The inverse of `fft2`."""
    return _transform_axes("ifft2", a, s, axes, norm, out)


def rfft2(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: Any = None, out: Any = None
) -> Array:
    """`rfftn`, by default along the last two axes."""
    return _transform_axes("rfft2", a, s, axes, norm, out)


def irfft2(
    a: ArrayLike, s: _Sizes = None, axes: _Sizes = (-2, -1), norm: Any = None, out: Any = None
) -> Array:
    """The inverse of `rfft2`."""
    return _transform_axes("irfft2", a, s, axes, norm, out)


def _point_count(name: str, n: Any) -> int:
    with named(f"np.fft.{name}"):
        return attributes.integer("n", to_python(n), lowest=1)


def _frequencies(cycles: Array, n: int, d: Any, dtype: Any) -> Array:
    result = cycles * (1.0 / (n * d))
    return result if dtype is None else result.astype(dtype, copy=False)


def fftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    """The frequency of each element of `fft`, for `n` samples that are `d` apart."""
    n = _point_count("fftfreq", n)
    cycles = op.arange(-(n // 2), n - n // 2, device=device)
    return _frequencies(ifftshift(cycles), n, d, dtype)


def rfftfreq(n: int, d: Any = 1.0, device: Any = None, *, dtype: Any = None) -> Array:
    """The frequency of each element of `rfft`, for `n` samples that are `d` apart."""
    n = _point_count("rfftfreq", n)
    return _frequencies(op.arange(n // 2 + 1, device=device), n, d, dtype)


def _shift(name: str, x: ArrayLike, axes: Any, sign: int) -> Array:
    x = asarray(x)
    with named(f"np.fft.{name}"):
        given = range(x.ndim) if axes is None else attributes.items(to_python(axes))
        axes = [attributes.axis_of(x.shape, each) for each in given]
    return op.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


def fftshift(x: ArrayLike, axes: int | _Sizes = None) -> Array:
    """A copy with the zero frequency moved to the middle of each of `axes`, by default all."""
    return _shift("fftshift", x, axes, 1)


def ifftshift(x: ArrayLike, axes: int | _Sizes = None) -> Array:
    """The inverse of `fftshift`."""
    return _shift("ifftshift", x, axes, -1)
