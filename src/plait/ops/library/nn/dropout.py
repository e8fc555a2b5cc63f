"""The layer that zeroes elements at random."""

from collections.abc import Iterator
from typing import Any

from plait import _core
from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS
from plait.ops.core.plans import Composition, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec, collapse_axes
from plait.ops.library.nn.layer_checks import float_dtype
from plait.ops.library.shape.copies import identity_plan


def _samples() -> Iterator[Call]:
    yield from (call(Data((5, 7), dtype), 0.3) for dtype in FLOATS)
    yield from (call(Data(shape)) for shape in [(), (0, 2)])
    yield from (call(Data((3, 4, 2)), p, "always", (0, -1)) for p in (0, 0.5, 1))


@declare(_samples, name="Dropout")
def dropout(
    data: Spec, p: Any = 0.5, mode: Any = "training", axes: Any = (), cudnn_off: Any = False
) -> RuleResult:
    """Multiplies each element by 0 with probability `p`, and otherwise by `1 / (1 - p)`.

    Outside training it copies, unless `mode` is "always". One draw is shared along `axes`.
    """
    dtype, p = float_dtype(data), attributes.real("p", p)
    if not 0 <= p <= 1:
        raise ArgumentError(f"p must be from 0 to 1, not {p}")
    shared = attributes.optional_axes(data.shape, axes, "axes")
    always = attributes.choice("mode", mode, ("training", "always")) == "always"
    if p == 0 or not (always or _core.is_training()):
        return identity_plan(data)
    shape = collapse_axes(data.shape, shared)
    scale = 1 / (1 - p) if p < 1 else 0

    def compute(F: Any, data: Any) -> Any:
        draws = F.uniform(0, 1, shape, data._dtype, data.context)
        return data * ((draws >= p) * scale)

    return Composition([data], [Output(data.shape, dtype)], compute, widens=True)
