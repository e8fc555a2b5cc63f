"""The part of CuPy that a simulated GPU has. A test checks every entry against the real CuPy.

A function comes with the keywords that CuPy and NumPy share. Arrays are passed by position.
"""

Keywords = dict[str, frozenset[str]]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _table(groups: dict[str, str]) -> Keywords:
    return {name: _names(keywords) for names, keywords in groups.items() for name in names.split()}


SAME_AS_NUMPY = _names("""
    bool bool_ int8 int16 int32 int64 intp uint8 uint16 uint32 uint64 uintp float16 float32 float64
    complex64 complex128 generic number integer signedinteger unsignedinteger inexact floating
    complexfloating dtype finfo iinfo isdtype issubdtype promote_types broadcast_shapes ndindex
    e euler_gamma inf nan newaxis pi s_
""")

UFUNCS = _names("""
    add subtract multiply divide true_divide floor_divide remainder mod fmod divmod power pow
    float_power negative positive reciprocal absolute abs fabs sign signbit copysign heaviside
    conj conjugate square sqrt cbrt hypot gcd lcm maximum minimum fmax fmin
    exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2
    sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 arcsinh arccosh arctanh
    asin acos atan atan2 asinh acosh atanh deg2rad rad2deg degrees radians
    floor ceil trunc rint modf frexp ldexp nextafter isfinite isinf isnan
    equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_invert bitwise_count invert
    left_shift right_shift bitwise_left_shift bitwise_right_shift
""")
UFUNC_KEYWORDS = _names("out dtype casting")

UFUNC_METHODS = {
    "outer": UFUNCS,
    "reduce": _names("add multiply"),
    "accumulate": _names("add multiply"),
    "at": _names("add subtract maximum minimum bitwise_and bitwise_or bitwise_xor"),
}
"""The ufuncs for which CuPy implements each method."""
UFUNC_METHOD_KEYWORDS = _table(
    {
        "outer": "out dtype",
        "reduce": "axis dtype out keepdims",
        "accumulate": "axis dtype out",
        "at": "",
    }
)

NEEDS_NO_ARRAY = _table(
    {
        "empty zeros ones": "shape dtype order",
        "full": "shape fill_value dtype order",
        "empty_like zeros_like ones_like": "dtype order shape",
        "full_like": "fill_value dtype order shape",
        "arange": "stop step dtype",
        "linspace": "start stop num endpoint dtype axis",
        "logspace": "start stop num endpoint base dtype axis",
        "eye": "N M k dtype order",
        "tri": "N M k dtype",
        "identity indices": "dtype",
        "tril_indices triu_indices": "k m",
        "where einsum": "",
    }
)

NEEDS_AN_ARRAY = _table(
    {
        "sum prod mean nansum nanprod nanmean": "axis dtype out keepdims",
        "std var nanstd nanvar": "axis dtype out ddof keepdims",
        "max min amax amin nanmax nanmin ptp all any median": "axis out keepdims",
        "argmax argmin nanargmax nanargmin": "axis out keepdims",
        "cumsum cumprod": "axis dtype out",
        "cumulative_sum cumulative_prod": "axis dtype out include_initial",
        "quantile percentile": "q axis out method keepdims",
        "count_nonzero squeeze expand_dims flip take_along_axis put_along_axis append": "axis",
        "split array_split": "axis",
        "sort argsort": "axis kind",
        "partition argpartition": "kth axis",
        "searchsorted": "side sorter",
        "unique": "return_index return_inverse return_counts axis",
        "bincount": "weights minlength",
        "histogram": "bins range weights density",
        "isin": "invert",
        "matmul": "out dtype",
        "dot outer": "out",
        "tensordot transpose permute_dims": "axes",
        "trace": "offset axis1 axis2 dtype out",
        "diagonal": "offset axis1 axis2",
        "diag tril triu": "k",
        "diff": "n axis prepend append",
        "clip": "a_min a_max out",
        "round around": "decimals out",
        "nan_to_num": "copy nan posinf neginf",
        "isclose allclose": "rtol atol equal_nan",
        "array_equal": "equal_nan",
        "astype": "copy",
        "copyto": "casting where",
        "copy ravel reshape unravel_index": "order",
        "ravel_multi_index": "dims mode order",
        "ascontiguousarray asfortranarray": "dtype",
        "broadcast_to": "shape",
        "moveaxis": "source destination",
        "swapaxes": "axis1 axis2",
        "roll": "shift axis",
        "repeat": "repeats axis",
        "tile": "reps",
        "pad": "pad_width mode",
        "concatenate concat stack": "axis out dtype casting",
        "hstack vstack": "dtype casting",
        "take": "indices axis out",
        "compress": "axis out",
        "convolve correlate": "mode",
        "interp": "left right period",
        "fill_diagonal": "wrap",
        "atleast_1d atleast_2d atleast_3d broadcast_arrays meshgrid column_stack dstack": "",
        "nonzero flatnonzero argwhere extract lexsort real imag inner vdot kron": "",
        "matrix_transpose isposinf isneginf": "",
    }
)
"""The first argument is a device array, or a sequence of them."""

LINALG = _table(
    {
        "cholesky det inv slogdet solve": "",
        "eigh eigvalsh": "UPLO",
        "lstsq": "rcond",
        "qr": "mode",
        "svd": "full_matrices compute_uv",
    }
)
"""The functions of `linalg`."""

FOURIER_TRANSFORMS = _names("fft ifft rfft irfft")
"""In `cupy.fft`."""

QUERIES = _names("shape ndim size result_type can_cast isscalar may_share_memory")
"""Answered on the host, from shapes, types and addresses alone."""

METHODS = _table(
    {
        "sum prod mean": "axis dtype out keepdims",
        "std var": "axis dtype out ddof keepdims",
        "max min all any argmax argmin": "axis out keepdims",
        "cumsum cumprod": "axis dtype out",
        "sort argsort": "axis kind",
        "partition argpartition": "kth axis",
        "searchsorted": "side sorter",
        "astype": "dtype order copy",
        "copy flatten ravel reshape": "order",
        "squeeze": "axis",
        "repeat": "repeats axis",
        "take": "indices axis out",
        "compress": "axis out",
        "clip": "min max out",
        "round": "decimals out",
        "dot choose": "out",
        "trace": "offset axis1 axis2 dtype out",
        "diagonal": "offset axis1 axis2",
        "put": "mode",
        "fill nonzero transpose swapaxes conj conjugate": "",
    }
)

BLOCKING = _names("""
    nonzero flatnonzero argwhere compress extract choose unique bincount histogram nanmin nanmax
    quantile percentile argpartition unravel_index ravel_multi_index tril_indices triu_indices
""")
"""Functions and methods in which CuPy waits for the device, whatever their arguments."""
