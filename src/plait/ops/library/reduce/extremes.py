"""The positions of the largest and smallest elements."""

from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any

from plait.ops.core import attributes
from plait.ops.core.axes import AxisOf, check_has_elements, check_index_dtype, reduced_shape
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import DTYPES, NUMERIC, DType, bool_, float32, float64, int32, int64
from plait.ops.core.plans import Plan
from plait.ops.core.references import arg_extreme
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.reduce.kernels import find_extremes


def arg_extreme_plan(data: Spec, along: AxisOf, largest: bool, shape: Shape, dtype: DType) -> Plan:
    """The positions of the extremes along an axis, with that `shape` and `dtype`."""
    axes = (along.axis,) if along.shape == data.shape else tuple(range(data.ndim))
    check_has_elements(along.shape, (along.axis,))
    check_index_dtype(dtype, along.shape[along.axis])

    def reference(xp: ModuleType, data: Any) -> Any:
        return arg_extreme(xp, data.reshape(along.rows), largest).astype(dtype).reshape(shape)

    def kernel(steps: Steps, data: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        with steps.staged(out, int64) as positions:
            find_extremes(steps, data, axes, largest, positions)

    return Plan([data], [Output(shape, dtype)], reference, kernel)


def _plan_from_arguments(data: Spec, largest: bool, axis: Any, keepdims: Any, dtype: Any) -> Plan:
    along = AxisOf.of(data, axis)
    axes = tuple(range(data.ndim)) if attributes.is_none(axis) else (along.axis,)
    dtype = attributes.dtype_of(dtype, float32 if data.dtype == bool_ else data.dtype, NUMERIC)
    return arg_extreme_plan(data, along, largest, reduced_shape(data.shape, axes, keepdims), dtype)


def _samples() -> Iterator[Call]:
    for dtype, axis in product(DTYPES, (0, 1)):
        yield call(Data((5, 67), dtype), axis)
    for tame, along in product((False, True), (None, 0, 1, 2)):
        yield call(Data((3, 41, 1100), float64 if along else float32, tame), along, dtype=int64)
    yield from (call(Data(())), call(Data((0, 3)), 1), call(Data((2, 3)), keepdims=True))


def _declare_extreme(name: str, largest: bool) -> Operator:
    def rule(data: Spec, axis: Any = None, keepdims: Any = False, dtype: Any = None) -> Plan:
        return _plan_from_arguments(data, largest, axis, keepdims, dtype)

    rule.__doc__ = f"""The index of the {"largest" if largest else "smallest"} element along `axis`.

    It is that of the first NaN if there is one, and otherwise the first of equal elements. Without
    `axis` it is an index into the flattened array, of shape (1,). It has `dtype`, by default that
    of `data`.
    """
    return declare(_samples, name=name, methods=name)(rule)


_declare_extreme("argmax", largest=True)
_declare_extreme("argmin", largest=False)


@declare(lambda: [call(Data((3, 9))), call(Data((2, 5, 3), int32))], methods="argmax_channel")
def argmax_channel(data: Spec, dtype: Any = None) -> Plan:
    """`argmax` along axis 1."""
    return _plan_from_arguments(data, True, 1, False, dtype)
