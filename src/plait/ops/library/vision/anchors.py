"""Anchor boxes: laying them out, matching them with objects, and decoding offsets from them."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, compute_dtype, float64
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.library.nn.layer_checks import check_shape, float_dtype
from plait.ops.library.vision.boxes import FORMATS, box_edges, overlap

VARIANCES = (0.1, 0.1, 0.2, 0.2)
OPTIONS: dict[str, Any] = {"true_gradient": False, "epsilons": 32, "cancels": True}


def _reals(name: str, value: object, count: int = 0, positive: bool = True) -> list[float]:
    numbers = [attributes.real(name, item) for item in attributes.items(value)]
    if len(numbers) != (count or len(numbers) or 1) or (positive and not min(numbers) > 0):
        kind = "positive numbers" if positive else "numbers"
        raise ArgumentError(f"{name} must be {count or 'some'} {kind}, not {value}")
    return numbers


def _anchor_count(anchor: Spec) -> int:
    if anchor.ndim != 3 or anchor.shape[::2] != (1, 4):
        raise ArgumentError(f"the anchors must have shape (1, boxes, 4), not {anchor.shape}")
    return anchor.shape[1]


def _check_scores(name: str, scores: Spec, count: int) -> None:
    if scores.ndim != 3 or scores.shape[1] < 1 or scores.shape[2] != count:
        raise ArgumentError(f"{name} must be (batch, classes, {count} anchors), not {scores.shape}")


def _centers_and_sizes(corners: Any) -> tuple[Any, Any]:
    return (corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]


def _decoded(xp: ModuleType, offsets: Any, centers: Any, sizes: Any) -> Any:
    """The corners of boxes that are moved and scaled."""
    centers, halves = centers + offsets[..., :2] * sizes, xp.exp(offsets[..., 2:]) * sizes / 2
    return xp.concatenate([centers - halves, centers + halves], -1)


def _boxes(shape: Shape, dtype: Any) -> Data:
    """A sample whose last four columns are corners, in order."""

    def prepare(values: Any) -> Any:
        boxes = np.abs(values) % 1
        boxes[..., -2:] += boxes[..., -4:-2] + 0.25
        return boxes

    return Data(shape, dtype, True, prepare)


def _decode_samples() -> Iterator[Call]:
    yield from (call(Data((2, 3, 4), dtype, True), _boxes((1, 3, 4), dtype)) for dtype in FLOATS)
    data, anchors = Data((2, 3, 4), float64, True), _boxes((1, 3, 4), float64)
    yield call(data, anchors, *VARIANCES, 0.2, "corner")


@declare(_decode_samples, spellings="contrib.box_decode", **OPTIONS)
def box_decode(
    data: Spec,
    anchors: Spec,
    std0: Any = 1,
    std1: Any = 1,
    std2: Any = 1,
    std3: Any = 1,
    clip: Any = -1,
    format: Any = "center",
) -> Plan:
    """The corners of `anchors`, moved by offsets of shape (batch, boxes, 4). It has no gradient.

    Each offset is multiplied by its `std`. The first two then move the centre, in units of the
    anchor's size. The others are logarithms of scales, and are at most `clip` if that is positive.
    """
    dtype, count = float_dtype(data, anchors), _anchor_count(anchors)
    if data.shape[1:] != (count, 4):
        raise ArgumentError(f"data must be (batch, {count} anchors, 4), not {data.shape}")
    scales = _reals("each std", (std0, std1, std2, std3), 4, positive=False)
    limit = attributes.real("clip", clip)
    attributes.choice("format", format, FORMATS)
    working = compute_dtype(dtype)

    def reference(xp: ModuleType, data: Any, anchors: Any) -> Any:
        offsets, boxes = data * xp.asarray(scales, working), anchors.astype(working)
        if limit > 0:
            offsets[..., 2:] = xp.minimum(offsets[..., 2:], limit)
        given = _centers_and_sizes(boxes) if format == "corner" else xp.split(boxes, 2, -1)
        return _decoded(xp, offsets, *given).astype(dtype)

    return Plan([data, anchors], [Output(data.shape, dtype)], reference)


def _prior_samples() -> Iterator[Call]:
    yield from (call(Data((2, 1, 2, 3), dtype), (0.5, 0.2), (1, 2)) for dtype in FLOATS)
    yield call(Data((1, 1, 2, 2)), 0.9, (2, 3), True, (0.3, 0.4), (0, 1))


@declare(_prior_samples, name="MultiBoxPrior", spellings="contrib.MultiBoxPrior", **OPTIONS)
def multibox_prior(
    data: Spec,
    sizes: Any = (1,),
    ratios: Any = (1,),
    clip: Any = False,
    steps: Any = (-1, -1),
    offsets: Any = (0.5, 0.5),
) -> Plan:
    """The corners of anchors around each pixel, as (1, boxes, 4), in an image of size 1 by 1.

    Each pixel has one for each of `sizes` with the first ratio, and then one for each other ratio
    with the first size. `steps` and `offsets` are (y, x). A negative step means one pixel.
    """
    dtype = float_dtype(data)
    attributes.check_images(data)
    height, width = data.shape[2:]
    if not height or not width:
        raise ArgumentError(f"data of shape {data.shape} has no pixels")
    sizes, ratios = _reals("sizes", sizes), _reals("ratios", ratios)
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    steps, offsets = _reals("steps", steps, 2, False), _reals("offsets", offsets, 2, False)
    if not steps[0] * steps[1] >= 0:
        raise ArgumentError(f"give both steps or neither, not {tuple(steps)}")
    clips = attributes.flag("clip", clip)

    def reference(xp: ModuleType, data: Any) -> Any:
        rows, columns = data.shape[2:]
        dy, dx = steps if min(steps) > 0 else (1 / rows, 1 / columns)
        x, y = (xp.arange(columns) + offsets[1]) * dx, (xp.arange(rows) + offsets[0]) * dy
        centers = xp.stack(xp.meshgrid(x, y), -1)[:, :, None]
        spans = [(s * math.sqrt(r) * rows / columns, s / math.sqrt(r)) for s, r in kinds]
        halves = xp.asarray(spans) / 2
        boxes = xp.concatenate([centers - halves, centers + halves], -1).reshape(1, -1, 4)
        return (xp.clip(boxes, 0, 1) if clips else boxes).astype(dtype)

    return Plan([data], [Output((1, height * width * len(kinds), 4), dtype)], reference)


def _matches(overlaps: Any, threshold: float) -> Any:
    """The object of each anchor, or -1, from overlaps of shape (anchors, objects)."""
    is_close = (overlaps.max(1) > threshold) & (threshold > 0)
    matches, left = np.where(is_close, overlaps.argmax(1), -1), np.nan_to_num(overlaps)
    while left.max() > 1e-6:
        anchor, item = np.unravel_index(left.argmax(), left.shape)
        matches[anchor] = item
        left[anchor] = left[:, item] = 0
    return matches


def _target_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        arrays = _boxes((1, 7, 4), dtype), _boxes((2, 2, 5), dtype), Data((2, 3, 7), dtype, True)
        yield call(*arrays)
    yield call(*arrays, 0.4, -2, 0.5, 0.3, 2)


@declare(_target_samples, name="MultiBoxTarget", spellings="contrib.MultiBoxTarget", **OPTIONS)
def multibox_target(
    anchor: Spec,
    label: Spec,
    cls_pred: Spec,
    overlap_threshold: Any = 0.5,
    ignore_label: Any = -1,
    negative_mining_ratio: Any = -1,
    negative_mining_thresh: Any = 0.5,
    minimum_negative_samples: Any = 0,
    variances: Any = VARIANCES,
) -> Plan:
    """What a detector should predict for each anchor: offsets, a mask for those, and a class.

    `label` is (batch, objects, 5), with a class and corners, and ends at a class of -1. Each object
    takes its best anchor, and each other anchor takes its best object if they overlap by more than
    `overlap_threshold`. Such anchors get the class plus 1, and the rest get 0, the background.

    With a positive `negative_mining_ratio`, only that many for each match get 0: those that
    `cls_pred` least takes for background, of those that overlap by less than
    `negative_mining_thresh`. The rest get `ignore_label`, as do all in an image with no objects.
    """
    dtype, count = float_dtype(anchor, label, cls_pred), _anchor_count(anchor)
    _check_scores("cls_pred", cls_pred, count)
    batch, working = cls_pred.shape[0], compute_dtype(dtype)
    if label.ndim != 3 or label.shape[0] != batch or label.shape[2] < 5:
        raise ArgumentError(f"label must be ({batch} images, objects, 5), not {label.shape}")
    threshold = attributes.real("overlap_threshold", overlap_threshold)
    ignored = attributes.real("ignore_label", ignore_label)
    ratio = attributes.real("negative_mining_ratio", negative_mining_ratio)
    far = attributes.real("negative_mining_thresh", negative_mining_thresh)
    fewest = attributes.integer("minimum_negative_samples", minimum_negative_samples, 0)
    scales = _reals("variances", variances, 4)

    def negatives(is_match: Any, overlaps: Any, scores: Any) -> Any:
        if not ratio > 0:
            return ~is_match
        candidates = np.flatnonzero(~is_match & (overlaps.max(1) < far))
        odds = np.exp(scores - scores.max(0))
        order = np.argsort((odds[0] / odds.sum(0))[candidates], kind="stable")
        return candidates[order[: max(int(min(is_match.sum() * ratio, len(order))), fewest)]]

    def reference(xp: ModuleType, anchor: Any, label: Any, cls_pred: Any) -> Any:
        anchors = anchor[0].astype(working)
        offsets, mask = np.zeros((2, batch, count, 4), dtype)
        classes = np.full((batch, count), ignored, dtype)
        for image, rows in enumerate(label.astype(working)):
            rows = rows[np.cumsum(rows[:, 0] == -1) == 0]
            if not len(rows) or not count:
                continue
            edges = box_edges(anchors[:, None], "corner"), box_edges(rows[:, 1:5], "corner")
            matches = _matches(overlaps := overlap(np, *edges), threshold)
            is_match = matches >= 0
            objects = rows[matches[is_match]]
            centers, sizes = _centers_and_sizes(anchors[is_match])
            new_centers, new_sizes = _centers_and_sizes(objects[:, 1:5])
            moves = np.hstack([(new_centers - centers) / sizes, np.log(new_sizes / sizes)])
            offsets[image, is_match], mask[image, is_match] = moves / scales, 1
            classes[image, is_match] = objects[:, 0] + 1
            classes[image, negatives(is_match, overlaps, cls_pred[image].astype(working))] = 0
        return offsets.reshape(batch, 4 * count), mask.reshape(batch, 4 * count), classes

    outputs = [Output((batch, each * count), dtype) for each in (4, 4, 1)]
    return Plan([anchor, label, cls_pred], outputs, reference, reference_needs_host=True)


def _suppress(rows: Any, threshold: float, across_classes: bool) -> None:
    """Gives a class of -1 to each row that overlaps a surviving row before it."""
    for at, row in enumerate(rows):
        if row[0] >= 0:
            later = rows[at + 1 :]
            overlaps = overlap(np, row[2:], later[:, 2:].T)
            later[(overlaps >= threshold) & ((later[:, 0] == row[0]) | across_classes), 0] = -1


def _detection_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        arrays = Data((2, 3, 6), dtype, True), Data((2, 24), dtype, True), _boxes((1, 6, 4), dtype)
        yield call(*arrays, False)
    yield call(*arrays, True, 0.9, 0, 0.2, True, nms_topk=3)


@declare(
    _detection_samples, name="MultiBoxDetection", spellings="contrib.MultiBoxDetection", **OPTIONS
)
def multibox_detection(
    cls_prob: Spec,
    loc_pred: Spec,
    anchor: Spec,
    clip: Any = True,
    threshold: Any = 0.01,
    background_id: Any = 0,
    nms_threshold: Any = 0.5,
    force_suppress: Any = False,
    variances: Any = VARIANCES,
    nms_topk: Any = -1,
) -> Plan:
    """Rows of a class, a score and corners, as (batch, anchors, 6). A class of -1 means nothing.

    `cls_prob` is (batch, classes, anchors), with the background first, and `loc_pred` has the
    offsets that `MultiBoxTarget` teaches. Anchors that score at least `threshold` come first. If
    `nms_threshold` is above 0 and at most 1, the best `nms_topk` of those are sorted, and each
    removes the later ones of its class, or with `force_suppress` of any, that it overlaps so much.
    """
    dtype, count = float_dtype(cls_prob, loc_pred, anchor), _anchor_count(anchor)
    _check_scores("cls_prob", cls_prob, count)
    batch, working = cls_prob.shape[0], compute_dtype(dtype)
    check_shape("loc_pred", loc_pred, (batch, 4 * count), cls_prob)
    if attributes.integer("background_id", background_id) != 0 or cls_prob.shape[1] < 2:
        raise ArgumentError("the background must be class 0, and there must be another class")
    clips, lowest = attributes.flag("clip", clip), attributes.real("threshold", threshold)
    closest = attributes.real("nms_threshold", nms_threshold)
    across_classes = attributes.flag("force_suppress", force_suppress)
    scales = np.array(_reals("variances", variances, 4), working)
    topk = attributes.integer("nms_topk", nms_topk)

    def reference(xp: ModuleType, cls_prob: Any, loc_pred: Any, anchor: Any) -> Any:
        offsets = loc_pred.reshape(batch, count, 4) * scales
        boxes = _decoded(np, offsets, *_centers_and_sizes(anchor.astype(working)))
        columns = cls_prob[:, 1:].argmax(1), cls_prob[:, 1:].max(1)
        found = np.dstack([*columns, boxes.clip(0, 1) if clips else boxes]).astype(working)
        result = np.full((batch, count, 6), -1, dtype)
        for image, rows in enumerate(found):
            rows = rows[rows[:, 1] >= lowest]
            if 0 < closest <= 1:
                best = rows[np.argsort(-rows[:, 1], kind="stable")[: topk if topk > 0 else None]]
                _suppress(best, closest, across_classes)
                rows[: len(best)], rows[len(best) :, 0] = best, -1
            result[image, : len(rows)] = rows
        return result

    outputs = [Output((batch, count, 6), dtype)]
    return Plan([cls_prob, loc_pred, anchor], outputs, reference, reference_needs_host=True)
