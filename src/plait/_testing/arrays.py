"""Defaults, comparisons, and random arrays."""

# ruff: noqa: NPY002

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from plait import _core
from plait.arrays._array import HostArray, NDArray
from plait.arrays._host import array
from plait.context import Context, current_context, num_gpus
from plait.ops.core.attributes import check_dense
from plait.ops.core.dtypes import DTYPES, DType, float16, float32, float64
from plait.ops.core.specs import Shape


def default_context() -> Context:
    return current_context()


def default_dtype() -> type[np.float32]:
    return np.float32


def list_gpus() -> range:
    """The numbers of the GPUs that can be used."""
    return range(num_gpus())


def default_rtols() -> dict[DType, float]:
    return {**dict.fromkeys(DTYPES, 0), float16: 1e-2, float32: 1e-4, float64: 1e-5}


def default_atols() -> dict[DType, float]:
    return {**dict.fromkeys(DTYPES, 0), float16: 1e-1, float32: 1e-3, float64: 1e-20}


def default_numeric_eps() -> dict[DType, float]:
    """The step of a finite difference."""
    return {float16: 2**-6, float32: 2**-9, float64: 2**-14}


def get_rtol(rtol: float | None = None, dtype: DTypeLike = float64) -> float:
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_atol(atol: float | None = None, dtype: DTypeLike = float64) -> float:
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_etol(etol: float | None = None) -> float:
    return etol or 0


def get_tols(
    x: ArrayLike, y: ArrayLike, rtol: float | None, atol: float | None
) -> tuple[float, float]:
    """`rtol` and `atol`, or in place of None the default for the less precise dtype."""
    return _tolerances(np.asarray(x), np.asarray(y), rtol, atol)


def effective_dtype(dat: Any) -> DType:
    """The dtype whose precision `dat` was computed in, which is always its own."""
    dtype: DType = np.dtype(dat.dtype)
    return dtype


def same_array(array1: _core.Array, array2: _core.Array) -> bool:
    """Whether the two are the same elements in memory."""
    places = [(x._storage, x._offset, x._strides, x.shape) for x in (array1, array2)]
    return places[0] == places[1]


def same(a: ArrayLike, b: ArrayLike) -> bool:
    """Whether the shapes and all values are equal."""
    return np.array_equal(np.asarray(a), np.asarray(b))


def almost_equal(
    a: ArrayLike,
    b: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` everywhere. Defaults suit the less precise dtype."""
    a, b = _comparable(a, b, use_broadcast)
    return bool(_close(a, b, *_tolerances(a, b, rtol, atol), equal_nan).all())


def assert_almost_equal(
    a: ArrayLike,
    b: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """As `almost_equal`. The AssertionError lists the first `mismatches[0]` places that differ."""
    a, b = _comparable(a, b, use_broadcast)
    rtol, atol = _tolerances(a, b, rtol, atol)
    wrong = np.argwhere(~_close(a, b, rtol, atol, equal_nan))
    if len(wrong):
        places = [tuple(place) for place in wrong[: mismatches[0]].tolist()]
        raise AssertionError(
            f"{names[0]} and {names[1]} differ in {len(wrong)} of {a.size} places, "
            f"with rtol={rtol} and atol={atol}"
            + "".join(f"\n  at {place}: {a[place]!s} and {b[place]!s}" for place in places)
        )


def assert_almost_equal_ignore_nan(
    a: ArrayLike,
    b: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
) -> None:
    """As `assert_almost_equal`, wherever neither is NaN."""
    a, b = _comparable(a, b, use_broadcast=True)
    ignored = np.isnan(a) | np.isnan(b)
    assert_almost_equal(np.where(ignored, 0, a), np.where(ignored, 0, b), rtol, atol, names)


def assert_almost_equal_with_err(
    a: ArrayLike,
    b: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    etol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """As `assert_almost_equal`, but a share `etol` of the elements may differ."""
    a, b = _comparable(a, b, use_broadcast=True)
    if np.sum(~_close(a, b, *get_tols(a, b, rtol, atol), equal_nan)) > get_etol(etol) * a.size:
        assert_almost_equal(a, b, rtol, atol, names, equal_nan, True, mismatches)


def compare_ndarray_tuple(
    t1: Any, t2: Any, rtol: float | None = None, atol: float | None = None
) -> None:
    """`assert_almost_equal` for nested tuples of arrays. None matches anything."""
    if t1 is None or t2 is None:
        return
    if isinstance(t1, tuple | list):
        for first, second in zip(t1, t2, strict=True):
            compare_ndarray_tuple(first, second, rtol, atol)
    else:
        assert_almost_equal(t1, t2, rtol, atol)


def assert_allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal` with the defaults of `numpy.testing.assert_allclose`."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_exception(
    f: Callable[..., object], exception_type: type[BaseException], *args: Any, **kwargs: Any
) -> None:
    """Calls `f` with the arguments, and fails unless it raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f!r} did not raise {exception_type!r}")


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """A shape whose sizes are at most `dim`."""
    return _random_shape([dim] * num_dim, allow_zero_size)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    return _random_shape([dim0, dim1], allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> Shape:
    return _random_shape([dim0, dim1, dim2], allow_zero_size)


def random_arrays(*shapes: Shape) -> HostArray | list[HostArray]:
    """NumPy arrays of standard normal float32: one for one shape, and otherwise a list."""
    arrays = [np.asarray(np.random.standard_normal(shape), float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Shape, low: float = 0, high: float = 1, dtype: DTypeLike = float32
) -> list[HostArray]:
    """A NumPy array of uniform draws for each shape."""
    return [np.asarray(np.random.uniform(low, high, shape), dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` of the items, each at most once."""
    return [population[at] for at in np.random.choice(len(population), k, replace=False)]


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    return np.random.randint(x_low, x_high), np.random.randint(y_low, y_high)


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Callable[[float], float] | None = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> NDArray:
    """An array of standard normal values. Only `shape`, `dtype` and `ctx` apply to dense arrays."""
    check_dense("rand_ndarray: stype", stype)
    return array(random_arrays(shape), ctx, dtype)


def np_reduce(
    dat: HostArray,
    axis: int | Sequence[int] | None,
    keepdims: bool,
    numpy_reduce_func: Callable[..., Any],
) -> Any:
    """Reduces with a function that takes only one axis at a time."""
    axes = np.lib.array_utils.normalize_axis_tuple(
        range(dat.ndim) if axis is None else axis, dat.ndim
    )
    for each in sorted(axes, reverse=True):
        dat = numpy_reduce_func(dat, axis=each)
    return np.expand_dims(dat, axes) if keepdims else dat


def collapse_sum_like(a: HostArray, shape: Shape) -> Any:
    """Sums over the axes along which `shape` is broadcast to that of `a`."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return a.sum(tuple(at for at, size in enumerate(padded) if size != a.shape[at])).reshape(shape)


def assign_each(the_input: ArrayLike, function: Callable[..., Any] | None) -> HostArray:
    """`function` of each element, as float64. None copies."""
    return np.array(np.vectorize(function or float, [float64])(the_input))


def assign_each2(
    input1: ArrayLike, input2: ArrayLike, function: Callable[..., Any] | None
) -> HostArray:
    """`function` of each pair of elements, as float64. None copies `input1`."""
    return np.array(np.vectorize(function or (lambda x, _: x), [float64])(input1, input2))


def _random_shape(largest: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple(np.random.randint(0 if allow_zero_size else 1, size + 1) for size in largest)


def _comparable(a: ArrayLike, b: ArrayLike, use_broadcast: bool) -> tuple[HostArray, ...]:
    a, b = np.asarray(a), np.asarray(b)
    if not use_broadcast and a.shape != b.shape:
        raise AssertionError(f"the shapes differ: {a.shape} and {b.shape}")
    return tuple(np.broadcast_arrays(a, b))


def _tolerances(
    a: HostArray, b: HostArray, rtol: float | None, atol: float | None
) -> tuple[float, float]:
    def coarser(defaults: dict[DType, float]) -> float:
        return max(defaults.get(a.dtype, 0), defaults.get(b.dtype, 0))

    return (
        coarser(default_rtols()) if rtol is None else rtol,
        coarser(default_atols()) if atol is None else atol,
    )


def _close(a: HostArray, b: HostArray, rtol: float, atol: float, equal_nan: bool) -> HostArray:
    if rtol == atol == 0:  # `isclose` would round large integers
        return np.asarray((a == b) | (equal_nan & np.isnan(a) & np.isnan(b)))
    wide = np.result_type(a, b, float64)
    return np.asarray(np.isclose(a.astype(wide), b.astype(wide), rtol, atol, equal_nan))
