"""Element-wise functions that are composed of ufuncs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentTypeError
from plait.np.rules import ufuncs
from plait.np.rules.adapting import compose
from plait.np.rules.complex_plans import by_parts, with_np_functions
from plait.np.rules.face import NP
from plait.np.rules.promotion import result_type, type_of
from plait.ops.core import attributes
from plait.ops.core.complex_numbers import parts_of
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, DType, float32, float64, int8, int32, uint8
from plait.ops.core.plans import Composition, RuleResult, View
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Operand, OptionalOperand, OptionalTarget, Spec
from plait.ops.library.reduce.reductions import EXTREME_EPSILONS

_VECTOR = Data((19,))


def _one_array() -> Iterator[Call]:
    return (call(Data((19,), dtype)) for dtype in (*FLOATS, int8))


def _clip_samples() -> Iterator[Call]:
    yield call(_VECTOR, -1.5, 0.75)
    yield call(_VECTOR, None, Data((2, 1)))
    yield call(_VECTOR, 0.5, None)
    yield call(Data((19,), uint8), 2.5, 7)


@declare(_clip_samples, face=NP, methods="clip", epsilons=EXTREME_EPSILONS)
def clip(
    a: Spec,
    a_min: OptionalOperand = None,
    a_max: OptionalOperand = None,
    out: OptionalTarget = None,
    *,
    min: OptionalOperand = None,
    max: OptionalOperand = None,
) -> Composition:
    """Each element, limited to the bounds. These may be arrays, or None for no bound."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ArgumentTypeError("give each bound once, as a_min or min, and a_max or max")
    limits = np.iinfo(a.dtype) if a.dtype.kind in "iu" else None

    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    dtype = result_type(a, *(bound for bound in (low, high) if bound is not None))

    def compute(F: Any, a: Any, low: Any, high: Any, out: Any = None) -> Any:
        if limits:  # a bound beyond the range of the dtype limits nothing
            low = None if type(low) is int and low < limits.min else low
            high = None if type(high) is int and high > limits.max else high
        if high is None:
            return F.clip_below(a, a if low is None else low, out)
        # The three promote together, which is not always what two steps would give.
        return F.clip_above(a if low is None else F.clip_below(a, low, dtype=dtype), high, out)

    return compose(compute, a, low, high, out=out)


def _round_samples() -> Iterator[Call]:
    yield from _one_array()
    yield from (call(_VECTOR, places) for places in (2, -1))
    yield call(Data((19,), int32, tame=True), -1)


@declare(_round_samples, face=NP, spellings="round around", methods="round")
def round(a: Spec, decimals: Any = 0, out: OptionalTarget = None) -> RuleResult:
    """Each element rounded to `decimals` places. A half goes to the even neighbour."""
    places = attributes.integer("decimals", decimals)
    if a.dtype.kind in "iu" and places >= 0:
        return ufuncs.positive.rule(a, out)
    if places == 0:
        return ufuncs.rint.rule(a, out)
    if a.is_complex:
        return compose(by_parts(lambda F, x: F.round(x, places)), a, out=out)
    scale = 10.0 ** abs(places)

    def compute(F: Any, a: Any, out: Any = None) -> Any:
        if places > 0:
            return F.divide(F.rint(a * scale), scale, out)
        return F.positive(F.astype(F.rint(a / scale) * scale, a.dtype, copy=False), out)

    return compose(compute, a, out=out)


@declare(lambda: [call(_VECTOR, 1.5), call(7, Data((19,), int8)), call(_VECTOR, _VECTOR)], face=NP)
def divmod(x1: Operand, x2: Operand, /) -> Composition:
    """`x1 // x2` and `x1 % x2`."""
    return compose(lambda F, a, b: (F.floor_divide(a, b), F.remainder(a, b)), x1, x2)


@declare(_one_array, face=NP)
def real(val: Spec) -> RuleResult:
    """A view of the real parts, or the array itself if it is real."""
    return View(val, parts_of(val)[0]) if val.is_complex else compose(lambda F, a: a, val)


@declare(_one_array, face=NP)
def imag(val: Spec) -> RuleResult:
    """A view of the imaginary parts, or zeros if the array is real."""
    if val.is_complex:
        return View(val, parts_of(val)[1], with_np_functions(lambda F, head: head * 1j))
    return compose(lambda F, a: F.zeros_like(a), val)


@declare(lambda: [*_one_array(), call(Data((99,)), nan=3, posinf=4.5, neginf=-7)], face=NP)
def nan_to_num(x: Spec, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Composition:
    """A copy with `nan` for NaN, and by default the largest finite values for the infinities."""
    if x.dtype.kind not in "fc":
        return compose(lambda F, x: F.copy(x), x)
    largest = np.finfo(x.dtype).max
    nan = float(attributes.real("nan", nan))
    posinf = largest if posinf is None else float(attributes.real("posinf", posinf))
    neginf = -largest if neginf is None else float(attributes.real("neginf", neginf))

    def compute(F: Any, x: Any) -> Any:
        result = F.where(x == math.inf, posinf, F.where(F.isnan(x), nan, x))
        return F.where(x == -math.inf, neginf, result)

    return compose(by_parts(compute) if x.is_complex else compute, x)


def _isclose_samples() -> Iterator[Call]:
    yield call(Data((99,)), Data((99,)), 0.25, 2)
    yield call(Data((99,), float64), Data((99, 1), float32), equal_nan=True)
    yield call(Data((19,), int8), 1, atol=1)
    yield call(Data((3,), tame=True), Data((3,), tame=True), atol=1)


@declare(_isclose_samples, face=NP)
def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: Any = False
) -> Composition:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, element by element."""
    kind = type_of(b)
    dtype = kind if isinstance(kind, np.dtype) else result_type(a, b)
    dtype = dtype if dtype.kind in "fc" else float64
    a_type = result_type(a) if isinstance(type_of(a), np.dtype) else dtype
    device = next(each.context for each in (a, b, rtol, atol) if isinstance(each, Spec))

    def as_array(F: Any, value: Any, dtype: DType) -> Any:
        if isinstance(value, F.array_class):
            return F.astype(value, dtype, copy=False)
        return F.full((), value, dtype, device=device)

    def compute(F: Any, a: Any, b: Any, rtol: Any, atol: Any) -> Any:
        a, b = as_array(F, a, a_type), as_array(F, b, dtype)
        close = ((abs(a - b) <= atol + rtol * abs(b)) & F.isfinite(b)) | (a == b)
        return close | (F.isnan(a) & F.isnan(b)) if equal_nan else close

    return compose(compute, a, b, rtol, atol)


@declare(_isclose_samples, face=NP)
def allclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: Any = False
) -> Composition:
    """Whether `isclose` holds everywhere."""
    return compose(lambda F, *operands: F.isclose(*operands, equal_nan).all(), a, b, rtol, atol)


def _array_equal_samples() -> Iterator[Call]:
    nans = Data((3,), prepare=lambda values: values * np.nan)
    yield from (call(nans, nans, equal_nan) for equal_nan in (False, True))
    yield from (call(_VECTOR, other) for other in (_VECTOR, Data((1, 19))))


@declare(_array_equal_samples, face=NP)
def array_equal(a1: Spec, a2: Spec, equal_nan: Any = False) -> Composition:
    """Whether the shapes and the elements are equal."""

    def compute(F: Any, a: Any, b: Any) -> Any:
        if a.shape != b.shape:
            return F.full((), False, device=a.device)
        return ((a == b) | (F.isnan(a) & F.isnan(b)) if equal_nan else a == b).all()

    return compose(compute, a1, a2)
