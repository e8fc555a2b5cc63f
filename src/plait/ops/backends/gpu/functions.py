"""The functions that an expression can apply, each with its CUDA source."""

from typing import NamedTuple

from plait.ops.core.dtypes import COMPLEX, DTYPES, FLOATS, INTEGERS, NUMERIC, DType, bool_
from plait.ops.core.steps import ACTIVATIONS


class Function(NamedTuple):
    code: str
    """A C++ expression of the arguments' values `{0}`, `{1}` and `{2}`, which have the type `{V}`.
    Their dtype is `{T}`. The result is then converted to the operation's dtype."""
    dtypes: tuple[DType, ...]
    """The dtypes that it accepts. All the arguments have the same dtype."""
    is_compute_bound: bool = False
    """Whether arithmetic limits its speed, so that vectorised loads would gain nothing."""

    @property
    def arity(self) -> int:
        return sum(f"{{{i}}}" in self.code for i in range(3))


_BITS = (*INTEGERS, bool_)
_A, _B = "arithmetic::wrapping({0})", "arithmetic::wrapping({1})"

_IN_THE_MATHS_LIBRARY = (
    *("sqrt", "exp", "exp2", "expm1", "log", "log1p", "floor", "ceil", "trunc", "signbit"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf"),
)
_INVERTIBLE = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}

FUNCTIONS = {
    "cast": Function("{0}", DTYPES),
    # Arithmetic.
    "add": Function(f"{_A} + {_B}", DTYPES),
    "subtract": Function(f"{_A} - {_B}", NUMERIC),
    "multiply": Function(f"{_A} * {_B}", DTYPES),
    "square": Function(f"{_A} * {_A}", NUMERIC),
    "negative": Function(f"-{_A}", NUMERIC),
    "absolute": Function("arithmetic::absolute({0})", DTYPES),
    "divide": Function("{0} / {1}", FLOATS),
    "reciprocal": Function("1 / {0}", FLOATS),
    "truncated_divide": Function("arithmetic::truncated_divide({0}, {1})", INTEGERS),
    "floor_divide": Function("arithmetic::floor_divide({0}, {1})", NUMERIC, is_compute_bound=True),
    "modulo": Function("arithmetic::modulo({0}, {1})", NUMERIC, is_compute_bound=True),
    "fmod": Function("arithmetic::truncated_rest({0}, {1})", NUMERIC, is_compute_bound=True),
    "power": Function("arithmetic::power({0}, {1})", NUMERIC),
    "power_by_scalar": Function("arithmetic::power_by_scalar({0}, {1})", FLOATS[1:]),
    # Bitwise and logical functions, and comparisons.
    "bitwise_and": Function("{0} & {1}", _BITS),
    "bitwise_or": Function("{0} | {1}", _BITS),
    "bitwise_xor": Function("{0} ^ {1}", _BITS),
    "invert": Function("arithmetic::invert({0})", _BITS),
    "left_shift": Function("arithmetic::left_shift({0}, {1})", INTEGERS),
    "right_shift": Function("arithmetic::right_shift({0}, {1})", INTEGERS),
    **{name: Function(f"{{0}} {sign} {{1}}", DTYPES) for name, sign in _COMPARISONS.items()},
    "logical_and": Function("{0} != 0 && {1} != 0", DTYPES),
    "logical_or": Function("{0} != 0 || {1} != 0", DTYPES),
    "logical_xor": Function("({0} != 0) != ({1} != 0)", DTYPES),
    "logical_not": Function("{0} == 0", DTYPES),
    "isnan": Function("arithmetic::is_nan({0})", DTYPES),
    "isinf": Function("arithmetic::is_infinite({0})", DTYPES),
    "isfinite": Function("!arithmetic::is_nan({0}) && !arithmetic::is_infinite({0})", DTYPES),
    # Choices and rounding.
    "maximum": Function("formulas::Maximum()({0}, {1})", DTYPES),
    "minimum": Function("formulas::Minimum()({0}, {1})", DTYPES),
    "fmax": Function("{0} >= {1} || arithmetic::is_nan({1}) ? {0} : {1}", DTYPES),
    "clip": Function("formulas::Clip()({0}, {1}, {2})", NUMERIC),
    "where": Function("formulas::Where()({0}, {1}, {2})", DTYPES),
    "sign": Function("formulas::Sign()({0})", NUMERIC),
    "sign_or_nan": Function("arithmetic::is_nan({0}) ? {0} : formulas::Sign()({0})", NUMERIC),
    "round": Function("formulas::Round()({0})", FLOATS),
    "rint": Function("formulas::Rint()({0})", FLOATS),
    "round_to_even": Function("rint({0})", FLOATS),
    "copysign": Function("copysign({0}, {1})", FLOATS),
    "nextafter": Function("arithmetic::next_after<{T}>({0}, {1})", FLOATS),
    # Real functions.
    **{name: Function(f"{name}({{0}})", FLOATS) for name in _IN_THE_MATHS_LIBRARY},
    **{f"arc{name}": Function(f"a{name}({{0}})", FLOATS) for name in _INVERTIBLE},
    **{
        name: Function(f"exact::{name}({name}({{0}}), {{0}})", FLOATS)
        for name in ("log2", "log10", "cbrt")
    },
    "hypot": Function("exact::hypot(hypot({0}, {1}), {0}, {1})", FLOATS),
    "arctan2": Function("atan2({0}, {1})", FLOATS),
    "logaddexp": Function("arithmetic::log_add_exp({0}, {1})", FLOATS),
    "degrees": Function("{0} * (180 / {V}(3.141592653589793))", FLOATS),
    "radians": Function("{0} * ({V}(3.141592653589793) / 180)", FLOATS),
    "smooth_l1": Function("formulas::SmoothL1()({0}, {1})", FLOATS),
    "maximum_backward": Function("formulas::MaximumBackward()({0}, {1}, {2})", FLOATS),
    "gelu": Function("formulas::Gelu()({0})", FLOATS, is_compute_bound=True),
    "gelu_derivative": Function("formulas::GeluDerivative()({0})", FLOATS, is_compute_bound=True),
    "erfinv": Function("formulas::Erfinv()({0})", FLOATS, is_compute_bound=True),
    "gamma": Function("exact::gamma(formulas::Gamma()({0}), {0})", FLOATS, is_compute_bound=True),
    "gammaln": Function("formulas::Gammaln()({0})", FLOATS, is_compute_bound=True),
    "polygamma": Function("formulas::Polygamma()({0}, {1})", FLOATS, is_compute_bound=True),
    # Activations, and their gradients from the head and the data.
    **{
        name: Function(f"activations::{name}({{0}})", FLOATS)
        for name in ACTIVATIONS
        if name not in _IN_THE_MATHS_LIBRARY
    },
    **{
        f"{name}_backward": Function(f"activations::{name}_backward({{0}}, {{1}})", FLOATS)
        for name in ACTIVATIONS
    },
}

COMPLEX_FUNCTIONS = {
    **{
        name: Function(f"complexes::{name}({{0}}, {{1}})", COMPLEX)
        for name in ("add", "subtract", "multiply", "divide", "power", "equal")
    },
    **{
        name: Function(f"complexes::{name}({{0}})", COMPLEX)
        for name in ("negative", "conjugate", "reciprocal")
    },
    "cast": Function("{0}", COMPLEX),
    "positive": Function("{0}", COMPLEX),
    "square": Function("complexes::multiply({0}, {0})", COMPLEX),
    "absolute": Function("hypot({0}.real, {0}.imag)", COMPLEX),
    "exp": Function("complexes::exponential({0})", COMPLEX, is_compute_bound=True),
    "log": Function("complexes::logarithm({0})", COMPLEX, is_compute_bound=True),
    "sqrt": Function("complexes::square_root({0})", COMPLEX, is_compute_bound=True),
    "not_equal": Function("!complexes::equal({0}, {1})", COMPLEX),
    "isnan": Function("complexes::is_nan({0})", COMPLEX),
    "isinf": Function("complexes::is_infinite({0})", COMPLEX),
    "isfinite": Function("!complexes::is_nan({0}) && !complexes::is_infinite({0})", COMPLEX),
    "where": Function("is_nonzero({0}) ? {1} : {2}", COMPLEX),
}
"""`UFUNCS_ON_GPUS`, and what copies and `where` need."""

NUMPY_MEANINGS = {"sign": "sign_or_nan", "rint": "round_to_even"}
"""The ufuncs that differ from Plait's function of the same name."""

HEADERS = {
    "arithmetic": "arithmetic.cuh",
    "activations": "activations.cuh",
    "complexes": "complexes.cuh",
    "exact": "exact.cuh",
    "formulas": "../../formulas.cuh",
}
"""The file that defines each namespace."""
