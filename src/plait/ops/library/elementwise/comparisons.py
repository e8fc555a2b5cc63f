"""Comparisons and logic. True is 1 and false is 0, in the operands' dtype."""

import operator
from typing import Any

from plait.ops.core.declaration import Operator
from plait.ops.core.dtypes import DTYPES
from plait.ops.library.elementwise.elementwise import as_numpy, binary, of_data, pairs, unary


def _test(name: str, holds: str, ufunc: str, for_numbers: Any, **options: Any) -> Operator:
    return binary(
        name,
        f"1 where {holds}, else 0.",
        as_numpy(ufunc),
        for_numbers=lambda a, b: int(for_numbers(a, b)),
        spellings=f"{name} broadcast_{name}",
        **options,
    )


equal = _test("equal", "`lhs == rhs`", "equal", operator.eq, methods="__eq__")
not_equal = _test("not_equal", "`lhs != rhs`", "not_equal", operator.ne, methods="__ne__")
_test(
    "greater",
    "`lhs > rhs`",
    "greater",
    operator.gt,
    methods="__gt__",
    samples=lambda: pairs(DTYPES, thorough=True),
)
_test("greater_equal", "`lhs >= rhs`", "greater_equal", operator.ge, methods="__ge__")
_test("lesser", "`lhs < rhs`", "less", operator.lt, methods="__lt__")
_test("lesser_equal", "`lhs <= rhs`", "less_equal", operator.le, methods="__le__")
_test("logical_and", "neither is zero", "logical_and", lambda a, b: all((a, b)))
_test("logical_or", "either is not zero", "logical_or", lambda a, b: any((a, b)))
_test("logical_xor", "exactly one is zero", "logical_xor", lambda a, b: bool(a) != bool(b))

of_data(
    "logical_not",
    "1 where an element is zero, else 0.",
    lambda data: equal.rule(data, 0),
    DTYPES,
    methods="",
)
of_data(
    "isnan",
    "1 where an element is NaN, else 0.",
    lambda data: not_equal.rule(data, data),
    DTYPES,
    spellings="contrib.isnan",
    methods="",
)
for _name, _holds in ("isinf", "infinite"), ("isfinite", "neither infinite nor NaN"):
    _doc = f"1 where an element is {_holds}, else 0."
    unary(_name, _doc, as_numpy(_name), DTYPES, spellings=f"contrib.{_name}", methods="")
