"""Elementary functions of one element. In a gradient, `g` is the head, `x` input and `y` result."""

import math
from types import ModuleType
from typing import Any

from plait.ops.core.declaration import Operator
from plait.ops.core.dtypes import DTYPES, NUMERIC, convert, float_compute_dtype
from plait.ops.core.gradients import RESULT, Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import arrays, call
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps
from plait.ops.library.elementwise.arithmetic import divide
from plait.ops.library.elementwise.elementwise import (
    Function,
    Loop,
    as_numpy,
    mapping,
    of_data,
    unary,
)

# Two implementations of a function may each be 2 units from the truth.
EPSILONS = 4


def _real(name: str, what: str, from_input: Function | None = None, **options: Any) -> Operator:
    doc = f"{what} of each element. For integers it is truncated toward zero."
    loop = as_numpy(name, is_real=True)
    return unary(name, doc, loop, from_input=from_input, epsilons=EPSILONS, **options)


def _linear(name: str, doc: str, loop: Loop, gradient: Function, **options: Any) -> Operator:
    """Its gradient needs no value, so the input and the result may be overwritten."""
    return of_data(name, doc, lambda x: mapping(loop, [x], [Gradient(x, gradient)]), **options)


def _reciprocal_root(name: str, root: str, degree: int) -> Operator:
    def reference(xp: ModuleType, data: Any) -> Any:
        return convert(
            xp, 1 / getattr(xp, root)(data.astype(float_compute_dtype(data.dtype))), data.dtype
        )

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        work, wide = out, float_compute_dtype(data.dtype)
        if wide != data.dtype:
            data = work = steps.copy_of(data, wide)
        steps.elementwise(root, (data,), work)
        steps.elementwise("reciprocal", (work,), work)
        if work is not out:
            steps.copy(work, out)

    def plan(data: Spec) -> Plan:
        gradient = Gradient(data, lambda F, g, x, y: g * (y / -degree) / x, data, RESULT)
        return mapping(Loop(None, reference), [data], [gradient])._replace(kernel=kernel)

    return of_data(name, f"1 over the `{root}` of each element.", plan, epsilons=EPSILONS)


def _rounding(name: str, how: str, loop: Loop, **options: Any) -> Operator:
    return unary(name, f"Each element rounded {how}.", loop, DTYPES, keeps_integers=True, **options)


def _round(xp: ModuleType, x: Any) -> Any:
    whole = xp.trunc(x)
    return xp.where(xp.abs(x - whole) >= 0.5, whole + xp.sign(x), whole)


def _rint(xp: ModuleType, x: Any) -> Any:
    return xp.where(xp.abs(x - xp.trunc(x)) == 0.5, xp.floor(x), xp.rint(x))


negative = _linear(
    "negative",
    "Each element with its sign changed.",
    as_numpy("negative"),
    lambda F, g: -g,
    methods="__neg__",
)
_linear(
    "degrees",
    "Each element converted from radians to degrees.",
    as_numpy("degrees", is_real=True),
    lambda F, g: F.degrees(g),
    epsilons=EPSILONS,
)
_linear(
    "radians",
    "Each element converted from degrees to radians.",
    as_numpy("radians", is_real=True),
    lambda F, g: F.radians(g),
    epsilons=EPSILONS,
)
unary(
    "abs",
    "The absolute value of each element.",
    as_numpy("absolute"),
    DTYPES,
    from_input=lambda F, g, x: g * F.sign(x),
    methods="abs __abs__",
)
unary(
    "sign",
    "1 for each positive element, -1 for each negative one, and 0 for zeros and NaN.",
    Loop("sign", lambda xp, x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)),
)
unary(
    "square", "Each element times itself.", as_numpy("square"), from_input=lambda F, g, x: 2 * g * x
)
of_data("reciprocal", "1 over each element, as `divide` gives it.", lambda x: divide.rule(1, x))
_reciprocal_root("rsqrt", "sqrt", 2)
_reciprocal_root("rcbrt", "cbrt", 3)

_rounding("floor", "down", as_numpy("floor"))
_rounding("ceil", "up", as_numpy("ceil"))
_rounding("trunc", "toward zero", as_numpy("trunc"), spellings="trunc fix", methods="trunc fix")
_rounding("round", "to the nearest integer. A half goes away from zero", Loop("round", _round))
_rounding("rint", "to the nearest integer. A half goes down", Loop("rint", _rint))

_real("sqrt", "The square root", from_result=lambda F, g, y: g / (2 * y))
_real("cbrt", "The cube root", from_result=lambda F, g, y: g / (3 * y * y))
_real(
    "exp",
    "The exponential",
    from_result=lambda F, g, y: g * y,
    samples=lambda: map(call, arrays(NUMERIC)),
)
_real("expm1", "1 less than the exponential", lambda F, g, x: g * F.exp(x))
_real("log", "The natural logarithm", lambda F, g, x: g / x)
_real("log2", "The base-2 logarithm", lambda F, g, x: g / x / math.log(2))
_real("log10", "The base-10 logarithm", lambda F, g, x: g / x / math.log(10))
_real("log1p", "`log(1 + x)`, exact also for small `x`,", lambda F, g, x: g / (1 + x))

_real("sin", "The sine", lambda F, g, x: g * F.cos(x))
_real("cos", "The cosine", lambda F, g, x: -g * F.sin(x))
_real("tan", "The tangent", from_result=lambda F, g, y: g * (1 + y * y))
_real("arcsin", "The inverse sine", lambda F, g, x: g / F.sqrt((1 - x) * (1 + x)))
_real("arccos", "The inverse cosine", lambda F, g, x: -g / F.sqrt((1 - x) * (1 + x)))
_real("arctan", "The inverse tangent", lambda F, g, x: g / (1 + x * x))

_real("sinh", "The hyperbolic sine", lambda F, g, x: g * F.cosh(x))
_real("cosh", "The hyperbolic cosine", lambda F, g, x: g * F.sinh(x))
_real("arcsinh", "The inverse of `sinh`", lambda F, g, x: g / F.hypot(x, 1))
_real("arccosh", "The inverse of `cosh`", lambda F, g, x: g / F.sqrt(x - 1) / F.sqrt(x + 1))
_real("arctanh", "The inverse of `tanh`", lambda F, g, x: g / ((1 - x) * (1 + x)))
