"""The mean and the variance together."""

from collections.abc import Iterator
from typing import Any

from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS
from plait.ops.core.plans import Composition
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec, collapse_axes, drop_axes


def _samples() -> Iterator[Call]:
    yield from (call(Data((2, 3, 4), dtype, True), (0, -1)) for dtype in FLOATS)
    yield call(Data((3, 4), tame=True), 1, True)
    yield call(Data((3, 4), tame=True))


@declare(_samples, epsilons=16, cancels=True)
def moments(data: Spec, axes: Any = None, keepdims: Any = False) -> Composition:
    """The mean and the variance along `axes`, or along all. The variance divides by the count."""
    attributes.check_dtype("data", data.dtype, FLOATS)
    reduced = attributes.optional_axes(data.shape, axes, "axes") or tuple(range(data.ndim))
    shape_after = collapse_axes if attributes.flag("keepdims", keepdims) else drop_axes

    def compute(F: Any, data: Any) -> Any:
        mean = F.mean(data, reduced, keepdims=True)
        return mean, F.mean(F.square(data - mean), reduced)

    output = Output(shape_after(data.shape, reduced) or (1,), data.dtype)
    return Composition([data], [output, output], compute, widens=True)
