"""The overlap of boxes, and non-maximum suppression."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, accumulation_dtype, float64, int64
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Spec
from plait.ops.library.nn.layer_checks import float_dtype
from plait.ops.library.shape.copies import identity_plan

FORMATS = ("corner", "center")


def box_edges(boxes: Any, format: str) -> list[Any]:
    """The left, top, right and bottom of boxes that lie along the last axis."""
    a, b, c, d = (boxes[..., i].astype(accumulation_dtype(boxes.dtype)) for i in range(4))
    return [a, b, c, d] if format == "corner" else [a - c / 2, b - d / 2, a + c / 2, b + d / 2]


def overlap(xp: ModuleType, a: Any, b: Any) -> Any:
    """The intersection over the union of two sets of edges, which broadcast."""

    def area(left: Any, top: Any, right: Any, bottom: Any) -> Any:
        return xp.maximum(right - left, 0) * xp.maximum(bottom - top, 0)

    shared = area(*map(xp.maximum, a[:2], b[:2]), *map(xp.minimum, a[2:], b[2:]))
    return xp.where(shared <= 0, 0, shared / (area(*a) + area(*b) - shared))


def _iou_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        yield from (call(Data((2, 9, 4), dtype), Data((7, 4), dtype), form) for form in FORMATS)
    yield call(Data((0, 4)), Data((3, 4)))


@declare(_iou_samples, spellings="contrib.box_iou", true_gradient=False)
def box_iou(lhs: Spec, rhs: Spec, format: Any = "corner") -> Plan:
    """The intersection over the union of each box of `lhs` with each of `rhs`. It has no gradient.

    The last axis holds (x1, y1, x2, y2), or in the "center" format (x, y, width, height).
    """
    dtype = float_dtype(lhs, rhs)
    attributes.choice("format", format, FORMATS)
    for name, boxes in ("lhs", lhs), ("rhs", rhs):
        if boxes.shape[-1:] != (4,):
            raise ArgumentError(f"{name} needs a last axis of size 4, but has shape {boxes.shape}")
    shape = lhs.shape[:-1] + rhs.shape[:-1] or (1,)

    def reference(xp: ModuleType, lhs: Any, rhs: Any) -> Any:
        a, b = box_edges(lhs.reshape(-1, 1, 4), format), box_edges(rhs.reshape(1, -1, 4), format)
        return overlap(xp, a, b).astype(dtype).reshape(shape)

    return Plan([lhs, rhs], [Output(shape, dtype)], reference)


@declare(
    lambda: [call(Data((2, 9, 6)), (0.3, 0, 5), (2, 1, 0), -1, False, "center")],
    spellings="",
    takes_out=False,
)
def box_survivors(
    data: Spec, limits: Any, columns: Any, background: int, across_classes: bool, format: str
) -> Plan:
    """The rows of (images, boxes, columns) that `box_nms` keeps, as flat indices padded with -1."""
    (max_overlap, min_score, topk), (coordinates, score, label) = limits, columns

    def survivors(rows: Any) -> Iterator[int]:
        classes = np.trunc(rows[:, label]) if label >= 0 else np.zeros(len(rows))
        is_valid = (rows[:, score] > min_score) & ((classes != background) | (label < 0))
        left = np.flatnonzero(is_valid)
        left = left[np.argsort(-rows[left, score], kind="stable")][: topk if topk > 0 else None]
        edges = np.stack(box_edges(rows[:, coordinates : coordinates + 4], format))
        while left.size:
            best, left = left[0], left[1:]
            yield best
            competes = np.flatnonzero((classes[left] == classes[best]) | across_classes)
            overlaps = overlap(np, edges[:, best], edges[:, left[competes]])
            left = np.delete(left, competes[overlaps > max_overlap])

    def reference(xp: ModuleType, data: Any) -> Any:
        order = np.full(data.shape[:2], -1, int64)
        for image, rows in enumerate(data.astype(accumulation_dtype(data.dtype))):
            kept = np.fromiter(survivors(rows), int64)
            order[image, : kept.size] = kept + image * len(rows)
        return order

    return Plan([data], [Output(data.shape[:2], int64)], reference, reference_needs_host=True)


def _with_box_format(F: Any, rows: Any, start: int, format: str) -> Any:
    """(images, boxes, columns) with its boxes converted from the other format to `format`."""
    a, b = rows[:, :, start : start + 2], rows[:, :, start + 2 : start + 4]
    box = ((a + b) / 2, b - a) if format == "center" else (a - b / 2, a + b / 2)
    return F.concat(rows[:, :, :start], *box, rows[:, :, start + 4 :], dim=2)


def _nms_samples() -> Iterator[Call]:
    yield from (call(Data((2, 9, 6), dtype), 0.1, id_index=0) for dtype in FLOATS)
    yield from (call(Data(shape)) for shape in [(0, 6), (0, 3, 6)])
    data = Data((2, 1, 7, 5), float64, tame=True)
    yield call(data, topk=4, coord_start=0, score_index=4, in_format="center")
    yield call(data, coord_start=1, score_index=0, out_format="center")


@declare(_nms_samples, spellings="contrib.box_nms contrib.box_non_maximum_suppression")
def box_nms(
    data: Spec,
    overlap_thresh: Any = 0.5,
    valid_thresh: Any = 0,
    topk: Any = -1,
    coord_start: Any = 2,
    score_index: Any = 1,
    id_index: Any = -1,
    background_id: Any = -1,
    force_suppress: Any = False,
    in_format: Any = "corner",
    out_format: Any = "corner",
) -> RuleResult:
    """The rows of (..., boxes, columns) that survive, best score first, and then rows of -1.

    Of the rows that score above `valid_thresh`, the best `topk` compete. Each survivor removes the
    later ones whose `box_iou` with it is above `overlap_thresh`. If `id_index` names a column of
    classes, `background_id` is left out, and only rows of one class compete unless
    `force_suppress`. A row's gradient goes back to where it came from. `topk=0` only copies.
    """
    dtype = float_dtype(data)
    if data.ndim < 2:
        raise ArgumentError(f"data must be (..., boxes, columns), not {data.shape}")
    *batch, count, width = data.shape
    limits = (
        attributes.real("overlap_thresh", overlap_thresh),
        attributes.real("valid_thresh", valid_thresh),
        attributes.integer("topk", topk),
    )

    def column(name: str, value: Any, lowest: int | None = 0, span: int = 1) -> int:
        index = attributes.integer(name, value, lowest)
        if index + span > width:
            raise ArgumentError(
                f"{name}={index} needs {index + span} columns, but data has {width}"
            )
        return max(index, -1)

    start = column("coord_start", coord_start, span=4)
    columns = start, column("score_index", score_index), column("id_index", id_index, None)
    background = attributes.integer("background_id", background_id)
    across_classes = attributes.flag("force_suppress", force_suppress)
    attributes.choice("in_format", in_format, FORMATS)
    attributes.choice("out_format", out_format, FORMATS)
    if limits[2] == 0 or data.size == 0:
        return identity_plan(data)
    images = math.prod(batch)

    def compute(F: Any, data: Any) -> Any:
        data = F.view(data, (images, count, width))
        order = F.box_survivors(data, limits, columns, background, across_classes, in_format)
        rows = F.take(F.view(data, (images * count, width)), order)
        rows = rows if in_format == out_format else _with_box_format(F, rows, start, out_format)
        return F.where(F.view(order >= 0, (images, count, 1)), rows, -1)

    return Composition([data], [Output(data.shape, dtype)], compute, widens=True)
