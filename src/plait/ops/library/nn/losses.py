"""Operators that mark an array as a loss, so that the backward pass starts there."""

from collections.abc import Iterator
from typing import Any

from plait.ops.core import attributes
from plait.ops.core.declaration import declare, plan_of
from plait.ops.core.dtypes import FLOATS, compute_dtype
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Spec
from plait.ops.library.shape.copies import copy_plan


def _samples() -> Iterator[Call]:
    yield from (call(Data((2, 3), dtype)) for dtype in FLOATS)
    yield from (call(Data(shape)) for shape in [(), (0, 2)])


@declare(_samples, name="MakeLoss", true_gradient=False)
def scaled_loss(
    data: Spec, grad_scale: Any = 1, valid_thresh: Any = 0, normalization: Any = "null"
) -> Plan:
    """A copy whose gradient is `grad_scale`, whatever the head gradient is.

    `normalization` divides that by nothing ("null"), by the length of axis 0 ("batch"), or by the
    number of elements above `valid_thresh` ("valid").
    """
    scale = attributes.real("grad_scale", grad_scale)
    threshold = attributes.real("valid_thresh", valid_thresh)
    if attributes.choice("normalization", normalization, ("null", "batch", "valid")) == "batch":
        scale /= max(data.shape[0], 1) if data.shape else 1
    working = compute_dtype(data.dtype)

    def among_valid(F: Any, head: Any, data: Any) -> Any:
        count = F.sum(F.cast(data > threshold, bool))
        return F.ones(head.shape, head.context, working) * (
            scale / F.cast(F.maximum(count, 1), working)
        )

    gradient = (
        Gradient(data, among_valid, data)
        if normalization == "valid"
        else Gradient(data, lambda F, head: F.full(head.shape, scale, head.context, head._dtype))
    )
    plan = copy_plan(data, data.shape, data.dtype)
    return plan._replace(gradients=[gradient], crosses_devices=False)


@declare(_samples, true_gradient=False, ignores_unknown_keywords=True)
def make_loss(data: Spec) -> Plan:
    """A copy whose gradient is 1, whatever the head gradient is."""
    return plan_of(scaled_loss, data)
