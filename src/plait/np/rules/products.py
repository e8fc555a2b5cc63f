"""Matrix products."""

from collections.abc import Iterator
from typing import Any

from plait.engine._errors import ArgumentError
from plait.np.rules.adapting import giving, seen_as, written
from plait.np.rules.face import NP
from plait.np.rules.promotion import check_cast, dtype_of, result_type
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import bool_, float32, int8
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import OptionalTarget, Spec
from plait.ops.library.linalg import products


def _samples() -> Iterator[Call]:
    for lhs, rhs in [((3,), (3,)), ((2, 1, 2, 3), (2, 3, 4))]:
        yield call(Data(lhs, tame=True), Data(rhs, tame=True))
    yield call(Data((2, 3), bool_), Data((3,), float32, tame=True))
    yield call(Data((2, 3), int8), Data((3, 2), bool_))


@declare(_samples, face=NP, epsilons=products.EPSILONS)
def matmul(x1: Spec, x2: Spec, /, out: OptionalTarget = None, *, dtype: Any = None) -> Plan:
    """`x1 @ x2`: the products of the matrices in the last two axes. The other axes broadcast."""
    if not (isinstance(x1, Spec) and isinstance(x2, Spec)):  # as in `x @ 2`
        raise ArgumentError("a number has no axes. Use * to scale an array")
    dtype = dtype_of(dtype, result_type(x1, x2))
    check_cast(result_type(x1, x2), dtype)
    plan = plan_of(products.matmul, seen_as(x1, dtype), seen_as(x2, dtype))
    return written(giving(plan, ()) if x1.ndim == x2.ndim == 1 else plan, out)
