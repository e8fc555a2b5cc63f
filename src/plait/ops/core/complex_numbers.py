"""Which operators take complex numbers, and how a complex array is seen as real ones.

Most rules are written for real numbers, and might compute nonsense from complex ones. So the
dispatcher refuses complex arguments unless the operator is listed here. The tests compare each
listed operator with NumPy, and its gradient with finite differences.

The gradient of a real loss for `x + iy` is `dL/dx + i dL/dy`, as in PyTorch.
"""

from collections.abc import Iterable

import numpy as np

from plait.engine._errors import UnsupportedError
from plait.ops.core.dtypes import DType, part_dtype
from plait.ops.core.specs import Number, Spec

# What autograd and indexing need.
_ND = """
    empty zeros ones zeros_like copy cast astype assign copyto as_in_context real_part selection
    view broadcast transpose flip slice_axis diag stack take index read_points add_points
    where add sum NDArray.reshape
"""
_NP = """
    empty zeros ones full empty_like zeros_like ones_like full_like eye identity tri linspace
    logspace meshgrid copy astype assign real imag where index take take_along_axis tile repeat
    reshape ndarray.reshape ravel ndarray.flatten squeeze expand_dims transpose ndarray.transpose
    swapaxes matrix_transpose moveaxis flip fliplr flipud diagonal diag tril triu broadcast_to
    broadcast_arrays atleast_1d atleast_2d atleast_3d concatenate stack hstack vstack dstack
    column_stack append split array_split hsplit vsplit unstack roll

    add subtract multiply divide power negative positive conjugate absolute sign square reciprocal
    rint round sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh
    tanh arcsinh arccosh arctanh equal not_equal less less_equal greater greater_equal logical_and
    logical_or logical_xor logical_not isnan isinf isfinite nan_to_num isclose allclose array_equal

    sum mean prod any all count_nonzero cumsum cumprod cumulative_sum cumulative_prod var std diff
    sort argsort matmul dot tensordot inner outer vdot vecdot trace fourier_transform

    einsum linalg.inv linalg.det linalg.slogdet linalg.cholesky linalg.solve linalg.lstsq linalg.qr
    linalg.eig linalg.eigh linalg.eigvalsh linalg.svd linalg.svdvals numpy_call
"""
TAKES_COMPLEX = frozenset([*_ND.split(), "index assignment", *(f"np.{n}" for n in _NP.split())])

UFUNCS_ON_GPUS = (
    *(
        "add",
        "subtract",
        "multiply",
        "divide",
        "power",
        "square",
        "reciprocal",
        "sqrt",
        "exp",
        "log",
    ),
    *("negative", "positive", "conjugate", "absolute"),
    *("equal", "not_equal", "isnan", "isinf", "isfinite"),
)
"""Those that a GPU's `Steps.ufunc` has for complex dtypes. The others run in CuPy there."""


def refuse_complex(arguments: Iterable[object], dtype: object = None) -> None:
    """Raises if there is a complex array or number among a call's arguments, or such a `dtype`."""
    for each in arguments:
        if type(each) is tuple:
            refuse_complex(each)
        elif isinstance(each, Spec | Number) and each.is_complex:
            raise UnsupportedError("it does not take complex numbers. Use .real, .imag or abs")
    if dtype is not None and _is_complex_dtype(dtype):
        raise UnsupportedError("it does not give complex numbers. Convert its result with .astype")


def _is_complex_dtype(value: object) -> bool:
    try:
        return bool(np.dtype(value).kind == "c")  # type: ignore[call-overload]
    except (TypeError, ValueError, SyntaxError):  # which the rule explains
        return False


def check_keeps_imaginary(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        raise UnsupportedError(
            f"converting {source} to {target} would lose the imaginary part. Use .real or abs"
        )


def parts_of(data: Spec) -> tuple[Spec, Spec]:
    """Views of the real and of the imaginary parts."""
    dtype = part_dtype(data.dtype)
    real = Spec(data.shape, data.strides, dtype, data.context, data.slot, data.offset)
    return real, real.view(data.shape, data.strides, dtype.itemsize)


def pairs_of(data: Spec) -> Spec:
    """A real view with one more axis, which has the real and then the imaginary part."""
    real, _ = parts_of(data)
    return real.view((*data.shape, 2), (*data.strides, real.dtype.itemsize))
