"""Elementary functions of one argument.

In the gradients, `g` is the head gradient, `x` is the input and `y` is the result.
"""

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
from plait.ops.library.elementwise.builders import (
    Function,
    Loop,
    elementwise_plan,
    in_float32,
    numpy_loop,
    unary,
    unary_from_rule,
)

# Two implementations of a function may each be 2 units in the last place from the exact value.
EPSILONS = 4


def _declare_real(
    name: str, what: str, from_input: Function | None = None, **options: Any
) -> Operator:
    doc = f"{what} of each element. For integers it is truncated toward zero."
    loop = numpy_loop(name, via_float64=True)
    return unary(name, doc, loop, from_input=from_input, epsilons=EPSILONS, **options)


def _declare_linear(
    name: str, doc: str, loop: Loop, gradient: Function, **options: Any
) -> Operator:
    """A linear function's gradient saves nothing, so its input and result may be overwritten."""
    return unary_from_rule(
        name, doc, lambda x: elementwise_plan(loop, [x], [Gradient(x, gradient)]), **options
    )


def _declare_reciprocal_root(name: str, root: str, degree: int) -> Operator:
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
        gradient = Gradient(
            data, in_float32(lambda F, g, x, y: g * (y / -degree) / x), data, RESULT
        )
        return elementwise_plan(Loop(None, reference), [data], [gradient])._replace(kernel=kernel)

    return unary_from_rule(name, f"1 over the `{root}` of each element.", plan, epsilons=EPSILONS)


def _declare_rounding(name: str, how: str, loop: Loop, **options: Any) -> Operator:
    return unary(name, f"Each element rounded {how}.", loop, DTYPES, keeps_integers=True, **options)


def _round(xp: ModuleType, x: Any) -> Any:
    whole = xp.trunc(x)
    return xp.where(xp.abs(x - whole) >= 0.5, whole + xp.sign(x), whole)


def _rint(xp: ModuleType, x: Any) -> Any:
    return xp.where(xp.abs(x - xp.trunc(x)) == 0.5, xp.floor(x), xp.rint(x))


negative = _declare_linear(
    "negative",
    "Each element with its sign changed.",
    numpy_loop("negative"),
    lambda F, g: -g,
    methods="__neg__",
)
_declare_linear(
    "degrees",
    "Each element converted from radians to degrees.",
    numpy_loop("degrees", via_float64=True),
    lambda F, g: F.degrees(g),
    epsilons=EPSILONS,
)
_declare_linear(
    "radians",
    "Each element converted from degrees to radians.",
    numpy_loop("radians", via_float64=True),
    lambda F, g: F.radians(g),
    epsilons=EPSILONS,
)
unary(
    "abs",
    "The absolute value of each element.",
    numpy_loop("absolute"),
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
    "square",
    "Each element times itself.",
    numpy_loop("square"),
    from_input=lambda F, g, x: 2 * g * x,
)
unary_from_rule(
    "reciprocal", "1 over each element, as `divide` gives it.", lambda x: divide.rule(1, x)
)
_declare_reciprocal_root("rsqrt", "sqrt", 2)
_declare_reciprocal_root("rcbrt", "cbrt", 3)

_declare_rounding("floor", "down", numpy_loop("floor"))
_declare_rounding("ceil", "up", numpy_loop("ceil"))
_declare_rounding(
    "trunc", "toward zero", numpy_loop("trunc"), spellings="trunc fix", methods="trunc fix"
)
_declare_rounding(
    "round", "to the nearest integer. A half goes away from zero", Loop("round", _round)
)
_declare_rounding("rint", "to the nearest integer. A half goes down", Loop("rint", _rint))

_declare_real("sqrt", "The square root", from_result=lambda F, g, y: g / (2 * y))
_declare_real("cbrt", "The cube root", from_result=in_float32(lambda F, g, y: g / (3 * y * y)))
_declare_real(
    "exp",
    "The exponential",
    from_result=lambda F, g, y: g * y,
    samples=lambda: map(call, arrays(NUMERIC)),
)
_declare_real("expm1", "1 less than the exponential", in_float32(lambda F, g, x: g * F.exp(x)))
_declare_real("log", "The natural logarithm", lambda F, g, x: g / x)
_declare_real("log2", "The base-2 logarithm", lambda F, g, x: g / x / math.log(2))
_declare_real("log10", "The base-10 logarithm", in_float32(lambda F, g, x: g / math.log(10) / x))
_declare_real("log1p", "`log(1 + x)`, exact also for small `x`,", lambda F, g, x: g / (1 + x))

_declare_real("sin", "The sine", lambda F, g, x: g * F.cos(x))
_declare_real("cos", "The cosine", lambda F, g, x: -g * F.sin(x))
_declare_real("tan", "The tangent", from_result=in_float32(lambda F, g, y: g * (1 + y * y)))
_declare_real("arcsin", "The inverse sine", lambda F, g, x: g / F.sqrt((1 - x) * (1 + x)))
_declare_real("arccos", "The inverse cosine", lambda F, g, x: -g / F.sqrt((1 - x) * (1 + x)))
_declare_real("arctan", "The inverse tangent", in_float32(lambda F, g, x: g / (1 + x * x)))

_declare_real("sinh", "The hyperbolic sine", in_float32(lambda F, g, x: g * F.cosh(x)))
_declare_real("cosh", "The hyperbolic cosine", in_float32(lambda F, g, x: g * F.sinh(x)))
_declare_real("arcsinh", "The inverse of `sinh`", lambda F, g, x: g / F.hypot(x, 1))
_declare_real("arccosh", "The inverse of `cosh`", lambda F, g, x: g / F.sqrt(x - 1) / F.sqrt(x + 1))
_declare_real(
    "arctanh", "The inverse of `tanh`", in_float32(lambda F, g, x: g / ((1 - x) * (1 + x)))
)
