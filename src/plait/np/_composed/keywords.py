"""`where=`, `casting=` and `order="F"`, which are composed around an operator's plain call."""

from collections.abc import Callable
from functools import partial
from inspect import BoundArguments
from typing import Any

import numpy

from plait.engine._errors import ArgumentError, ArgumentTypeError, UnsupportedError, named
from plait.np._array import Array, ndarray
from plait.np._composed.common import as_dtype, ask_numpy, deliver, reduced, target_of
from plait.np._conversion import as_arrays, asarray, first_device, needs_gradient, to_python
from plait.np._extensions import EXTENSIONS, Extension
from plait.np._operators import op
from plait.np._scalars import WeakFloat
from plait.np.rules.options import check_order
from plait.np.rules.promotion import dtype_of
from plait.ops.core import attributes
from plait.ops.core.dtypes import bool_, compute_dtype, float64
from plait.ops.core.specs import broadcast_shapes

Function = Callable[..., Any]

UFUNCS = {
    name: ufunc
    for name in vars(op)
    if isinstance(ufunc := vars(numpy).get(name), numpy.ufunc) and ufunc.signature is None
}
"""NumPy's ufunc for each element-wise operator that has one."""


def as_mask(name: str, where: Any, *beside: Any) -> Array:
    """Reads a `where` argument. Lists and numbers are converted to bool, but arrays are not."""
    if getattr(where, "dtype", bool_) != bool_:
        raise ArgumentTypeError(f"np.{name}: where must have dtype bool, not {where.dtype}")
    return where if type(where) is ndarray else asarray(where, bool_, device=first_device(beside))


def _run(function: Function, call: BoundArguments, **changes: Any) -> Any:
    call.arguments.update(changes)
    return function(*call.args, **call.kwargs)


def _column_major(a: Array) -> Array:
    return a.T.copy().T if a.ndim > 1 else a


def _is_column_major(order: Any) -> bool:
    if order != "F":
        check_order(order)
    return bool(order == "F")


def _loop_kind(operand: Any) -> Any:
    if type(operand) is WeakFloat:
        return float
    return bool_ if type(operand) is bool else getattr(operand, "dtype", type(operand))


def _call_ufunc(
    name: str, function: Function, call: BoundArguments, where: Any, casting: Any, order: Any
) -> Array:
    given, count = call.arguments, UFUNCS[name].nin
    out, dtype = target_of(given.get("out")), given.get("dtype")
    device = first_device([*call.args[:count], out, where])
    operands = [
        x if isinstance(x, int | float | complex) else as_arrays(x, out, *call.args[:count])[0]
        for x in call.args[:count]
    ]
    *loop, _ = ask_numpy(
        f"{name}.resolve_dtypes",
        (*map(_loop_kind, operands), None if out is None else out.dtype),
        signature=(*[None] * count, None if dtype is None else dtype_of(dtype)),
        casting=casting,
    )
    if casting == "unsafe" and dtype is not None:
        operands = [
            as_dtype(asarray(x, device=device), to) for x, to in zip(operands, loop, strict=True)
        ]
    mask = None if where is True else as_mask(name, where, operands, out)
    if mask is not None and (needs_gradient(operands) or name == "power"):
        # An element that is left out must neither fail nor make the gradient NaN.
        operands = [op.where(mask, x, True) if type(x) is ndarray else x for x in operands]
    result = function(*operands, dtype=dtype)
    if out is None:
        result = result if mask is None else op.where(mask, result, False)
        return _column_major(result) if _is_column_major(order) else result
    with named(f"np.{name}"):
        shape = broadcast_shapes([result.shape, out.shape, () if mask is None else mask.shape])
    if mask is None or shape != out.shape:
        return deliver(name, op.broadcast_to(result, shape), out)
    return op.where(mask, as_dtype(result, out.dtype), out, out)


def _masked(name: str, call: BoundArguments, where: Any) -> tuple[Array, Array]:
    """A reduction's array, and its mask in the same shape."""
    a = as_arrays(call.arguments["a"], where)[0]
    mask = as_mask(name, where, a)
    with named(f"np.{name}: where"):
        return a, op.broadcast_to(mask, a.shape)


def _reduce_where(name: str, function: Function, call: BoundArguments, where: Any) -> Array:
    """An element that is left out is replaced by one that changes nothing."""
    if where is True:
        return _run(function, call)
    a, mask = _masked(name, call, where)
    neutral: Any = name in ("prod", "nanprod", "all")
    if name in ("max", "min"):
        if call.arguments.get("initial") is None:
            raise ArgumentError(f"np.{name}: where needs initial, since it may select nothing")
        neutral = op.full((), call.arguments["initial"], a.dtype, device=a.device)
    return _run(function, call, a=op.where(mask, a, neutral))


def masked_moment(
    name: str,
    a: Array,
    mask: Array,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    correction: Any = None,
) -> Array:
    """The mean, var or std, with or without "nan" in its name, of the elements in `mask`."""
    if ddof and correction is not None:
        raise ArgumentError(f"np.{name}: give ddof or correction, not both")
    if not name.endswith("mean") and dtype_of(dtype, float64).kind == "c":
        raise UnsupportedError(f"np.{name}: dtype is complex")
    axes, shape = reduced(name, a, axis, keepdims)
    natural = a.dtype if a.dtype.kind in "fc" else float64
    dtype, out = dtype_of(dtype, natural), target_of(out)
    wide = compute_dtype(numpy.promote_types(natural, dtype if out is None else out.dtype))
    a = op.where(mask, as_dtype(a, numpy.promote_types(wide, dtype)), 0)
    count = op.count_nonzero(mask, axes, keepdims=True)
    total = op.sum(a, axes, keepdims=True)
    if name.endswith("mean"):
        result = total / count
    else:
        deviations = op.where(mask, a - as_dtype(total / op.maximum(count, 1), a.dtype), 0)
        if a.dtype.kind == "c":
            deviations, dtype = abs(deviations), numpy.finfo(dtype).dtype
        squares = op.sum(op.square(deviations, dtype=float64), axes, keepdims=True)
        divisor = op.maximum(count - (ddof if correction is None else correction), 0)
        result = squares / divisor
        if name.startswith("nan"):
            result = op.where(divisor > 0, result, numpy.nan)
        if name.endswith("std"):  # the root has no slope at 0, where the gradient is 0
            is_zero = result == 0
            result = op.sqrt(result + is_zero) - is_zero
    result = result.reshape(shape)
    return deliver(name, as_dtype(result, dtype) if out is None else result, out)


def _moment_where(name: str, function: Function, call: BoundArguments, where: Any) -> Array:
    if where is True:
        return _run(function, call)
    a, mask = _masked(name, call, where)
    options = {key: value for key, value in call.arguments.items() if key != "a"}
    return masked_moment(name, a, mask & (a == a) if name == "nanmean" else mask, **options)


def _create_in_columns(function: Function, call: BoundArguments) -> Array:
    """The transpose of a row-major array. It has the shape of `a`, if no other is given."""
    given = call.arguments
    changes = {"a": as_arrays(given["a"])[0].T} if "a" in given else {}
    if (shape := given.get("shape")) is not None:
        shape = [*map(to_python, shape)] if isinstance(shape, list | tuple) else to_python(shape)
        with named(f"np.{function.__name__}"):
            changes["shape"] = attributes.integers("shape", shape, lowest=0)[::-1]
    if numpy.ndim(given.get("fill_value", 0)):
        return _column_major(_run(function, call, order="C"))
    result = _run(function, call, order="C", **changes)
    return result.T if result.ndim > 1 else result


def _reshape_in_columns(function: Function, call: BoundArguments) -> Array:
    given = call.arguments
    (a,) = as_arrays(given["a"])
    if "shape" not in given:
        return _run(function, call, a=a.T, order="C")
    # The sizes are read, and checked, as for an array that needs no copy to have them.
    repeated = op.broadcast_to(op.empty((), bool_, device=a.device), a.shape)
    copy = given.get("copy")
    shape = _run(function, call, a=repeated, order="C", copy=None).shape
    return op.reshape(a.T, shape[::-1], copy=copy).T


def _astype(function: Function, call: BoundArguments, order: Any, casting: Any) -> Array:
    (x,), dtype = as_arrays(call.arguments["x"]), dtype_of(call.arguments["dtype"])
    if casting == "same_value":
        raise UnsupportedError("np.astype: casting='same_value' depends on the values")
    if not ask_numpy("can_cast", x.dtype, dtype, casting):
        raise ArgumentTypeError(f"np.astype: casting={casting!r} forbids {x.dtype} to {dtype}")
    if order == "A":
        raise UnsupportedError("np.astype: order must be 'C', 'F' or 'K', not 'A'")
    if order == "K":
        return _run(function, call)
    is_turned = _is_column_major(order) and x.ndim > 1
    result = _run(function, call, x=x.T if is_turned else x)
    result = result.ravel().reshape(result.shape) if result.ndim else result
    return result.T if is_turned else result


def _eye(function: Function, call: BoundArguments, order: Any) -> Array:
    return _column_major(_run(function, call)) if _is_column_major(order) else _run(function, call)


for _name, _ufunc in UFUNCS.items():
    if _ufunc.nout == 1:
        _defaults = {"where": True, "casting": "same_kind", "order": "K"}
        EXTENSIONS[_name] = Extension(partial(_call_ufunc, _name), _defaults)
for _name in "sum", "nansum", "prod", "nanprod", "max", "min", "any", "all":
    EXTENSIONS[_name] = Extension(partial(_reduce_where, _name), {"where": True})
for _name in "mean", "nanmean", "var", "std":
    EXTENSIONS[_name] = Extension(partial(_moment_where, _name), {"where": True})
for _name in "empty", "zeros", "ones", "full":
    EXTENSIONS[_name] = EXTENSIONS[f"{_name}_like"] = Extension(_create_in_columns, {})
for _name in "reshape", "ndarray.reshape", "ravel", "ndarray.flatten":
    EXTENSIONS[_name] = Extension(_reshape_in_columns, {})
EXTENSIONS["copy"] = Extension(_create_in_columns, {})
EXTENSIONS["astype"] = Extension(_astype, {"order": "K", "casting": "unsafe"})
EXTENSIONS["eye"] = Extension(_eye, {"order": "C"})
