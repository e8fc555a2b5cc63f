"""Anchor boxes, one at a time."""

import math
from itertools import product

import numpy as np
from ops.oracles.registry import oracle, wide


def centered(box):
    left, top, right, bottom = box
    return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top


def corners(x, y, width, height):
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def iou(a, b):
    shared = math.prod(max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1))
    return shared and shared / (math.prod(centered(a)[2:]) + math.prod(centered(b)[2:]) - shared)


def moved(box, offsets, limit=math.inf):
    (x, y, w, h), (dx, dy, dw, dh) = box, offsets
    return corners(x + dx * w, y + dy * h, w * np.exp(min(dw, limit)), h * np.exp(min(dh, limit)))


@oracle("box_decode")
def box_decode(data, anchors, std0, std1, std2, std3, clip, format):
    result = np.empty_like(data)
    for image, at in np.ndindex(data.shape[:2]):
        box, offsets = wide(anchors[0, at]), wide(data[image, at]) * (std0, std1, std2, std3)
        box = centered(box) if format == "corner" else box
        result[image, at] = moved(box, offsets, clip if clip > 0 else math.inf)
    return result


@oracle("MultiBoxPrior")
def multibox_prior(data, sizes, ratios, clip, steps, offsets):
    (rows, columns), boxes = data.shape[2:], []
    dy, dx = steps if steps[0] > 0 else (1 / rows, 1 / columns)
    pairs = enumerate(ratios), enumerate(np.atleast_1d(sizes))
    for y, x, (i, ratio), (j, size) in product(range(rows), range(columns), *pairs):
        if not (i and j):
            spans = size * ratio**0.5 * rows / columns, size / ratio**0.5
            boxes.append(corners((x + offsets[1]) * dx, (y + offsets[0]) * dy, *spans))
    return (np.clip([boxes], 0, 1) if clip else np.array([boxes])).astype(data.dtype)


@oracle("MultiBoxTarget")
def multibox_target(
    anchor, label, cls_pred, overlap_threshold, ignore_label, negative_mining_ratio,
    negative_mining_thresh, minimum_negative_samples, variances,
):  # fmt: skip
    anchors, batch = wide(anchor[0]), len(label)
    offsets, mask = np.zeros((2, batch, len(anchors), 4))
    classes = np.full((batch, len(anchors)), float(ignore_label))
    for image, objects in enumerate(wide(label)):
        table = np.array([[iou(box, each[1:]) for each in objects] for box in anchors])
        matches = {}
        for at, item in sorted(np.ndindex(table.shape), key=lambda pair: -table[pair]):
            if table[at, item] > 1e-6 and at not in matches and item not in matches.values():
                matches[at] = item
        close = {at: row.argmax() for at, row in enumerate(table) if max(row) > overlap_threshold}
        matches = close | matches
        for at, item in matches.items():
            (x, y, w, h), (X, Y, W, H) = centered(anchors[at]), centered(objects[item, 1:])
            offsets[image, at] = (X - x) / w, (Y - y) / h, math.log(W / w), math.log(H / h)
            mask[image, at], classes[image, at] = 1, objects[item, 0] + 1
        others = [at for at in range(len(anchors)) if at not in matches]
        if negative_mining_ratio > 0:
            odds = np.exp(wide(cls_pred[image]))
            others = [at for at in others if max(table[at]) < negative_mining_thresh]
            others.sort(key=(odds[0] / odds.sum(0)).item)
            del others[max(int(len(matches) * negative_mining_ratio), minimum_negative_samples) :]
        classes[image, others] = 0
    results = offsets / variances, mask, classes
    return [each.reshape(batch, -1).astype(anchor.dtype) for each in results]


@oracle("MultiBoxDetection")
def multibox_detection(
    cls_prob, loc_pred, anchor, clip, threshold, nms_threshold, force_suppress, variances, nms_topk
):
    result = np.full((len(cls_prob), anchor.shape[1], 6), -1, anchor.dtype)
    for image, scores in enumerate(wide(cls_prob[:, 1:])):
        rows = []
        for at, offsets in enumerate(wide(loc_pred[image]).reshape(-1, 4) * variances):
            box = moved(centered(wide(anchor[0, at])), offsets)
            if (score := max(scores[:, at])) >= threshold:
                rows.append([scores[:, at].argmax(), score, *(np.clip(box, 0, 1) if clip else box)])
        kept = []
        best = sorted(rows, key=lambda row: -row[1])[: nms_topk if nms_topk > 0 else None]
        for at, row in enumerate(best + rows[len(best) :]):
            rivals = (each for each in kept if force_suppress or each[0] == row[0])
            is_kept = at < len(best) and all(iou(r[2:], row[2:]) < nms_threshold for r in rivals)
            kept += [row] * is_kept
            result[image, at] = [row[0] if is_kept else -1, *row[1:]]
    return result
