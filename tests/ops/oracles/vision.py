"""Boxes, regions and resizing, one element at a time."""

import math
from itertools import product

import numpy as np
from ops.oracles.registry import oracle, wide


def at_least_float32(values):
    return values.astype(np.promote_types(values.dtype, np.float32))


def corners_of(box, format):
    x, y, width, height = box
    return (
        box
        if format == "corner"
        else (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    )


def overlap(a, b, format):
    def area(x1, y1, x2, y2):
        return np.maximum(x2 - x1, 0) * np.maximum(y2 - y1, 0)

    a, b = (corners_of(at_least_float32(box), format) for box in (a, b))
    shared = area(*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:]))
    return 0 if shared <= 0 else shared / (area(*a) + area(*b) - shared)


@oracle("box_iou")
def box_iou(lhs, rhs, format):
    values = [overlap(a, b, format) for a in lhs.reshape(-1, 4) for b in rhs.reshape(-1, 4)]
    return np.array(values).astype(lhs.dtype).reshape(lhs.shape[:-1] + rhs.shape[:-1])


def survivors(rows, limits, columns, background, across_classes, format):
    (max_overlap, min_score, topk), (start, score, label) = limits, columns
    classes = np.trunc(rows[:, label]) if label >= 0 else [None] * len(rows)
    valid = [i for i, row in enumerate(rows) if row[score] > min_score and classes[i] != background]
    boxes, kept = rows[:, start : start + 4], []
    for i in sorted(valid, key=lambda i: -rows[i, score])[: topk if topk > 0 else None]:
        rivals = [j for j in kept if across_classes or classes[i] == classes[j]]
        if not any(overlap(boxes[j], boxes[i], format) > max_overlap for j in rivals):
            kept.append(i)
    return kept


@oracle("box_survivors")
def box_survivors(data, limits, columns, background, across_classes, format):
    order = np.full(data.shape[:2], -1)
    for image, rows in enumerate(data):
        for rank, i in enumerate(
            survivors(rows, limits, columns, background, across_classes, format)
        ):
            order[image, rank] = image * len(rows) + i
    return order


@oracle("box_nms")
def box_nms(
    data, overlap_thresh, valid_thresh, topk, coord_start, score_index, id_index, background_id,
    force_suppress, in_format, out_format,
):  # fmt: skip
    limits, columns = (overlap_thresh, valid_thresh, topk), (coord_start, score_index, id_index)
    result = np.full_like(data, -1)
    for image in np.ndindex(data.shape[:-2]):
        kept = survivors(data[image], limits, columns, background_id, force_suppress, in_format)
        for row, i in zip(result[image], kept, strict=False):
            row[:] = data[image][i]
            box = row[coord_start : coord_start + 4]
            if in_format != out_format:
                x1, y1, x2, y2 = corners = corners_of(box, in_format)
                centred = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
                box[:] = corners if out_format == "corner" else centred
    return result


def regions(rois, scale, batch):
    """Each row that names an image: its position, the image, and its ranges of y and of x."""
    for row, (image, *corners) in enumerate(rois):
        x1, y1, x2, y2 = np.array(corners) * scale  # in float32, as in MXNet
        if 0 <= int(image) < batch:
            yield row, int(image), (y1, y2), (x1, x2)


def pixels_of_bin(ends, index, bins, size):
    first, last = (int(math.copysign(math.floor(abs(end) + 0.5), end)) for end in ends)
    side = np.float32(max(last - first + 1, 1)) / bins
    pixels = range(first + math.floor(index * side), first + math.ceil((index + 1) * side))
    return [pixel for pixel in pixels if 0 <= pixel < size]


@oracle("roi_maxima")
def roi_maxima(data, rois, bins, scale):
    positions = np.full((len(rois), data.shape[1], *bins), -1)
    for row, image, ys, xs in regions(rois, scale, len(data)):
        for channel, i, j in np.ndindex(positions.shape[1:]):
            down = pixels_of_bin(ys, i, bins[0], data.shape[2])
            across = pixels_of_bin(xs, j, bins[1], data.shape[3])
            if pixels := list(product([image], [channel], down, across)):
                best = max(pixels, key=data.__getitem__)
                positions[row, channel, i, j] = np.ravel_multi_index(best, data.shape)
    return positions


@oracle("ROIPooling")
def roi_pooling(data, rois, pooled_size, spatial_scale):
    positions = roi_maxima(data, rois, pooled_size, spatial_scale)
    return np.where(positions < 0, 0, data.ravel()[positions])


def interpolation(position, size):
    """The weight of each pixel of an axis in the value at `position`."""
    return np.maximum(1 - np.abs(np.arange(size) - np.clip(position, 0, size - 1)), 0)


def weights_of_bin(ends, index, bins, size, ratio, aligned):
    start, end = (each - 0.5 * aligned for each in ends)
    side = float((end - start if aligned else max(end - start, np.float32(1))) / bins)
    count = ratio or math.ceil(side)
    points = [float(start) + side * (index + (at + 0.5) / count) for at in range(count)]
    return sum((interpolation(p, size) / count for p in points if -1 <= p <= size), np.zeros(size))


def alignment(rois, shape, bins, scale, ratio, position_sensitive, aligned):
    """ROIAlign as a linear map, whose axes are those of the result and then those of the data."""
    groups = math.prod(bins) if position_sensitive else 1
    weights = np.zeros((len(rois), shape[1] // groups, *bins, *shape))
    for row, image, ys, xs in regions(rois, scale, shape[0]):
        for channel, i, j in np.ndindex(weights.shape[1:4]):
            source = channel * groups + (i * bins[1] + j) * position_sensitive
            weights[row, channel, i, j, image, source] = np.outer(
                weights_of_bin(ys, i, bins[0], shape[2], ratio, aligned),
                weights_of_bin(xs, j, bins[1], shape[3], ratio, aligned),
            )
    return weights


# A weight is a difference of positions, so its error is relative to the size of the image.
INTERPOLATED = {"epsilons": 32, "cancels": True}


@oracle("roi_sample", **INTERPOLATED)
def roi_sample(data, rois, sampling):
    return np.tensordot(alignment(rois, *sampling), data, 4).astype(data.dtype)


@oracle("roi_spread", **INTERPOLATED)
def roi_spread(head, rois, sampling):
    return np.tensordot(head, alignment(rois, *sampling), 4).astype(head.dtype)


@oracle("ROIAlign", **INTERPOLATED)
def roi_align(data, rois, pooled_size, spatial_scale, sample_ratio, position_sensitive, aligned):
    options = pooled_size, spatial_scale, max(sample_ratio, 0), position_sensitive, aligned
    return roi_sample(data, rois, (data.shape, *options))


def source_position(kind, pixel, old, new):
    if kind == "corners" or new == 1:
        return pixel * (old - 1) / max(new - 1, 1)
    return max((pixel + 0.5) * old / new - 0.5, 0)


def window_of(pixel, old, new):
    return range(math.floor(pixel * old / new), math.ceil((pixel + 1) * old / new))


@oracle("resizing_taps", **INTERPOLATED)
def resizing_taps(kind, old, new, dtype):
    """A tap that is not needed repeats the last pixel, with a weight of 0."""
    columns = []
    for pixel in range(new):
        if kind == "average":
            window = window_of(pixel, old, new)
            spare = min(math.ceil(old / new) + 1, old) - len(window)
            columns.append([(p, 1 / len(window)) for p in window] + [(window[-1], 0)] * spare)
        else:
            below, fraction = divmod(source_position(kind, pixel, old, new), 1)
            columns.append([(below, 1 - fraction), (min(below + 1, old - 1), fraction)])
    pixels, weights = np.array(columns).T
    return pixels.astype(np.int64), weights.astype(dtype)


def resized(data, sizes, weights_of):
    down, across = (
        np.array([weights_of(pixel, old, new) for pixel in range(new)])
        for old, new in zip(data.shape[2:], sizes, strict=True)
    )
    return (down @ wide(data) @ across.T).astype(data.dtype)


@oracle("BilinearResize2D", **INTERPOLATED)
def bilinear_resize(data, like, height, width, scale_height, scale_width, align_corners):
    def weights_of(pixel, old, new):
        kind = "corners" if align_corners else "centres"
        return interpolation(source_position(kind, pixel, old, new), old)

    if scale_height:
        height, width = int(data.shape[2] * scale_height), int(data.shape[3] * scale_width)
    return resized(data, (height, width) if like is None else like.shape[2:], weights_of)


@oracle("AdaptiveAvgPooling2D")
def adaptive_avg_pooling(data, output_size):
    def weights_of(pixel, old, new):
        window = window_of(pixel, old, new)
        return np.isin(np.arange(old), window) / len(window)

    return resized(data, output_size, weights_of)


@oracle("UpSampling")
def upsampling(data, scale, multi_input_mode):
    factors = [scale * data[0].shape[2] // each.shape[2] for each in data]
    large = [each.repeat(n, 2).repeat(n, 3) for each, n in zip(data, factors, strict=True)]
    return np.concatenate(large, 1) if multi_input_mode == "concat" else sum(large)
