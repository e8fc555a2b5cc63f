"""Comparisons and logic. True is 1 and false is 0, in the operands' dtype."""

import operator
from typing import Any

from plait.ops.core.declaration import Operator
from plait.ops.core.dtypes import DTYPES
from plait.ops.library.elementwise.builders import (
    binary,
    binary_samples,
    numpy_loop,
    unary,
    unary_from_rule,
)


def _declare_predicate(
    name: str, condition: str, ufunc: str, for_numbers: Any, **options: Any
) -> Operator:
    return binary(
        name,
        f"1 where {condition}, else 0.",
        numpy_loop(ufunc),
        for_numbers=lambda a, b: int(for_numbers(a, b)),
        spellings=f"{name} broadcast_{name}",
        **options,
    )


equal = _declare_predicate("equal", "`lhs == rhs`", "equal", operator.eq, methods="__eq__")
not_equal = _declare_predicate(
    "not_equal", "`lhs != rhs`", "not_equal", operator.ne, methods="__ne__"
)
_declare_predicate(
    "greater",
    "`lhs > rhs`",
    "greater",
    operator.gt,
    methods="__gt__",
    samples=lambda: binary_samples(DTYPES, thorough=True),
)
_declare_predicate("greater_equal", "`lhs >= rhs`", "greater_equal", operator.ge, methods="__ge__")
_declare_predicate("lesser", "`lhs < rhs`", "less", operator.lt, methods="__lt__")
_declare_predicate("lesser_equal", "`lhs <= rhs`", "less_equal", operator.le, methods="__le__")
_declare_predicate("logical_and", "neither is zero", "logical_and", lambda a, b: all((a, b)))
_declare_predicate("logical_or", "either is not zero", "logical_or", lambda a, b: any((a, b)))
_declare_predicate(
    "logical_xor", "exactly one is zero", "logical_xor", lambda a, b: bool(a) != bool(b)
)

unary_from_rule(
    "logical_not",
    "1 where an element is zero, else 0.",
    lambda data: equal.rule(data, 0),
    DTYPES,
    methods="",
)
unary_from_rule(
    "isnan",
    "1 where an element is NaN, else 0.",
    lambda data: not_equal.rule(data, data),
    DTYPES,
    spellings="contrib.isnan",
    methods="",
)
for _name, _condition in ("isinf", "infinite"), ("isfinite", "neither infinite nor NaN"):
    _doc = f"1 where an element is {_condition}, else 0."
    unary(_name, _doc, numpy_loop(_name), DTYPES, spellings=f"contrib.{_name}", methods="")
