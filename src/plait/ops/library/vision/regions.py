"""Pooling over regions of interest. It runs on the host, with all the channels at once.

The regions are only known at run time, so work and memory must not grow with their coordinates. A
region that is not finite, or that names no image of the batch, gives zeros.
"""

from collections.abc import Callable, Iterator
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, accumulation_dtype, float32, float64, int64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.references import HostArray
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.library.nn.layer_checks import float_dtype
from plait.ops.library.nn.windows import per_axis

MAX_SAMPLES = 1024  # the largest `sample_ratio`


def _read_attributes(
    data: Spec, rois: Spec, pooled_size: Any, spatial_scale: Any
) -> tuple[Shape, float]:
    attributes.check_images(data)
    float_dtype(data)
    attributes.check_dtype("rois", rois.dtype, FLOATS)
    if rois.ndim != 2 or rois.shape[1] != 5:
        raise ArgumentError(f"rois must be rows of (image, x1, y1, x2, y2), not shape {rois.shape}")
    if rois.size and not data.size:
        raise ArgumentError(f"data of shape {data.shape} has nothing to pool")
    scale = attributes.real("spatial_scale", spatial_scale)
    if not 0 <= scale <= float(np.finfo(float32).max):
        raise ArgumentError(f"spatial_scale must be finite and not negative, not {scale}")
    return per_axis("pooled_size", pooled_size, 2, 1, optional=False), scale


def _valid_regions(
    rois: HostArray, scale: float, batch: int
) -> tuple[HostArray, HostArray, HostArray]:
    """The indices of the valid rows, the image of each, and its corners ((y1, x1), (y2, x2))."""
    corners = (rois[:, 1:].astype(accumulation_dtype(rois.dtype)) * scale).reshape(-1, 2, 2)[
        :, :, ::-1
    ]
    images = np.trunc(rois[:, 0].astype(float64))
    is_finite = np.isfinite(corners[:, 1] - corners[:, 0]).all(axis=1)
    rows = np.flatnonzero((images >= 0) & (images < batch) & is_finite)
    return rows, images[rows].astype(int64), corners[rows]


def _bin_ranges(corners: HostArray, axis: int, bins: int, size: int) -> tuple[HostArray, HostArray]:
    """The first pixel and the length of each bin along an axis, as (regions, bins)."""
    ends = corners[:, :, axis].astype(float64)
    first, last = np.trunc(ends + np.copysign(0.5, ends)).T[:, :, None]
    side = np.maximum(last - first + 1, 1).astype(corners.dtype) / bins
    edges = side * np.arange(bins + 1, dtype=corners.dtype)
    starts = np.nan_to_num(np.floor(edges[:, :-1]) + first).clip(0, size).astype(int64)
    stops = np.nan_to_num(np.ceil(edges[:, 1:]) + first).clip(0, size).astype(int64)
    return starts, np.maximum(stops - starts, 0)


def _first_maxima(
    pixels: HostArray, starts: HostArray, heights: HostArray, widths: HostArray, pitch: int
) -> HostArray:
    """For each bin and channel, the row of (pixels, channels) that holds its first maximum."""
    order = np.argsort(-heights * widths, kind="stable")  # so that the unfinished bins come first
    starts, widths, areas = starts[order], np.maximum(widths[order], 1), (heights * widths)[order]
    best = np.full((len(order), pixels.shape[1]), -np.inf, pixels.dtype)
    winners = np.zeros(best.shape, np.min_scalar_type(areas.max(initial=0)))
    for pixel in range(areas.max(initial=0)):
        n = np.count_nonzero(areas > pixel)
        values = pixels[starts[:n] + pixel // widths[:n] * pitch + pixel % widths[:n]]
        np.maximum(winners[:n], (values > best[:n]) * winners.dtype.type(pixel), out=winners[:n])
        np.fmax(best[:n], values, out=best[:n])
    down, across = np.divmod(winners, widths.astype(winners.dtype).clip(1)[:, None])
    found = np.empty(best.shape, int64)
    found[order] = starts[:, None] + down.astype(int64) * pitch + across.astype(int64)
    return found


def _samples(channels: int = 2, **options: Any) -> Iterator[Call]:
    for dtype in FLOATS:
        yield call(
            Data((3, channels, 4, 5), dtype, True), Indices((12, 5), 3), (2, 3), 1.7, **options
        )
    yield call(Data((1, channels, 2, 2)), Indices((0, 5), 1), (2, 3), 1, **options)


@declare(_samples, spellings="", takes_out=False)
def roi_maxima(data: Spec, rois: Spec, bins: Shape, scale: float) -> Plan:
    """The flat position in `data` of each result of `ROIPooling`, or -1 for an empty bin."""
    batch, channels, height, width = data.shape
    plane, shape = height * width, (rois.shape[0], channels, *bins)

    def reference(xp: ModuleType, data: HostArray, rois: HostArray) -> HostArray:
        rows, images, corners = _valid_regions(rois, scale, batch)
        tops, heights = (each[:, :, None] for each in _bin_ranges(corners, 0, bins[0], height))
        lefts, widths = (each[:, None] for each in _bin_ranges(corners, 1, bins[1], width))
        images = images[:, None, None]
        grid = np.broadcast_arrays(images * plane + tops * width + lefts, heights, widths)
        pixels = np.ascontiguousarray(data.transpose(0, 2, 3, 1), accumulation_dtype(data.dtype))
        starts, heights, widths = (each.ravel() for each in grid)
        found = _first_maxima(
            pixels.reshape(batch * plane, channels), starts, heights, widths, width
        )
        found[heights * widths == 0] = np.iinfo(int64).min
        found = found.reshape(len(rows), *bins, channels)
        found += (images[..., None] * (channels - 1) + np.arange(channels)) * plane
        positions = np.full(shape, -1, int64)
        positions[rows] = np.maximum(found, -1).transpose(0, 3, 1, 2)
        return positions

    return Plan([data, rois], [Output(shape, int64)], reference, reference_needs_host=True)


@declare(_samples, name="ROIPooling")
def roi_pooling(data: Spec, rois: Spec, pooled_size: Any, spatial_scale: Any) -> Composition:
    """The maxima over a grid of `pooled_size` bins in each region, leaving out NaN.

    A row of `rois` is an image's index and (x1, y1, x2, y2), which are multiplied by
    `spatial_scale` and rounded. A bin outside the image gives 0, and `rois` has no gradient.
    """
    bins, scale = _read_attributes(data, rois, pooled_size, spatial_scale)

    def compute(F: Any, images: Any, rois: Any) -> Any:
        positions = F.roi_maxima(images, rois, bins, scale)
        return F.where(positions >= 0, F.take(F.view(images, (data.size,)), positions), 0)

    outputs = [Output((rois.shape[0], data.shape[1], *bins), data.dtype)]
    return Composition([data, rois], outputs, compute)


class _Grid(NamedTuple):
    """How `ROIAlign` samples. A rule receives it as a plain tuple."""

    shape: Shape
    """The shape of the data."""
    bins: Shape
    scale: float
    ratio: int
    is_position_sensitive: bool
    is_aligned: bool

    @property
    def grouped(self) -> Shape:
        """The data's shape, with an axis for the bins that have channels of their own."""
        batch, channels, height, width = self.shape
        groups = self.bins[0] * self.bins[1] if self.is_position_sensitive else 1
        return batch, channels // groups, groups, height, width

    def cells(self, rois: HostArray) -> Iterator[tuple[Shape, tuple[Any, ...], HostArray]]:
        """For each bin: its index, its pixels in (batch, groups, y, x), and their weights."""
        for row, image, corners in zip(
            *_valid_regions(rois, self.scale, self.shape[0]), strict=True
        ):
            starts, ends = corners - 0.5 if self.is_aligned else corners
            lengths = ends - starts if self.is_aligned else np.maximum(ends - starts, 1)
            axes = map(self._axis_weights, starts, lengths, self.bins, self.shape[2:])
            for (i, ys, down), (j, xs, across) in product(*axes):
                group = i * self.bins[1] + j if self.is_position_sensitive else 0
                yield (row, i, j), (image, group, ys, xs), down[:, None] * across

    def _axis_weights(
        self, start: Any, length: Any, bins: int, size: int
    ) -> Iterator[tuple[int, slice, HostArray]]:
        """Along one axis: each bin that meets the image, its pixels, and their weights."""
        side = float(length / bins)
        count = self.ratio or np.ceil(side)
        if count < 1:
            return
        starts, gap = float(start) + side * np.arange(bins)[:, None], side / count
        samples = np.arange(self.ratio or min(count, 2 * size + 8)) + 0.5
        if len(samples) < count:  # they are over half a pixel apart, so the rest miss the image
            samples = samples + np.floor((-2 - starts) / gap).clip(0, count - len(samples))
        at = starts + samples * gap
        share, at = ((at >= -1) & (at <= size)) / count, at.clip(0, size - 1)
        below = at.astype(int64)
        weights, each = np.zeros((bins, size + 1)), np.arange(bins)[:, None]
        np.add.at(weights, (each, below), share * (1 - (at - below)))
        np.add.at(weights, (each, below + 1), share * (at - below))
        for index, row in enumerate(weights):
            if (used := row.nonzero()[0]).size:
                pixels = slice(used[0], used[-1] + 1)
                yield index, pixels, row[pixels]

    def plan(
        self, values: Spec, rois: Spec, shape: Shape, reference: Callable[..., Any], transpose: str
    ) -> Plan:
        gradient = Gradient(values, lambda F, head, at: getattr(F, transpose)(head, at, self), rois)
        outputs = [Output(shape, values.dtype)]
        return Plan(
            [values, rois], outputs, reference, reference_needs_host=True, gradients=[gradient]
        )


_GRID = _Grid((3, 2, 4, 5), (2, 1), 1.7, 0, True, False)


@declare(lambda: [call(Data(_GRID.shape, tame=True), Indices((6, 5), 3), _GRID)], spellings="")
def roi_sample(data: Spec, rois: Spec, sampling: Any) -> Plan:
    """`ROIAlign`, with its attributes as a `_Grid`."""
    grid, wide = _Grid(*sampling), accumulation_dtype(data.dtype)
    count, channels = rois.shape[0], grid.grouped[1]

    def reference(xp: ModuleType, data: HostArray, rois: HostArray) -> HostArray:
        images = np.ascontiguousarray(np.moveaxis(data.reshape(grid.grouped), 1, -1), wide)
        result = np.zeros((count, *grid.bins, channels), wide)
        for index, pixels, weights in grid.cells(rois):
            # Not `dot`, whose bits would depend on the threads of NumPy's BLAS (P5).
            np.einsum("yx,yxc->c", weights.astype(wide), images[pixels], out=result[index])
        return np.moveaxis(result, -1, 1).astype(data.dtype, order="C")

    return grid.plan(data, rois, (count, channels, *grid.bins), reference, "roi_spread")


@declare(lambda: [call(Data((6, 1, 2, 1), tame=True), Indices((6, 5), 3), _GRID)], spellings="")
def roi_spread(head: Spec, rois: Spec, sampling: Any) -> Plan:
    """The transpose of `roi_sample`."""
    grid, wide = _Grid(*sampling), accumulation_dtype(head.dtype)
    batch, channels, *rest = grid.grouped

    def reference(xp: ModuleType, head: HostArray, rois: HostArray) -> HostArray:
        values = np.ascontiguousarray(np.moveaxis(head, 1, -1), wide)
        images = np.zeros((batch, *rest, channels), wide)
        for index, pixels, weights in grid.cells(rois):
            images[pixels] += weights.astype(wide)[:, :, None] * values[index]
        return np.moveaxis(images, -1, 1).astype(head.dtype, order="C").reshape(grid.shape)

    return grid.plan(head, rois, grid.shape, reference, "roi_sample")


def _align_samples() -> Iterator[Call]:
    yield from _samples()
    yield from _samples(6, sample_ratio=2, position_sensitive=True, aligned=True)


@declare(_align_samples, name="ROIAlign", spellings="contrib.ROIAlign")
def roi_align(
    data: Spec,
    rois: Spec,
    pooled_size: Any,
    spatial_scale: Any,
    sample_ratio: Any = -1,
    position_sensitive: Any = False,
    aligned: Any = False,
) -> RuleResult:
    """The means of interpolated samples over a grid of `pooled_size` bins in each region.

    `rois` is as for `ROIPooling`, but is not rounded, and `aligned` moves it back by half a pixel.
    A bin has `sample_ratio` samples along each axis, or by default about one for each pixel. With
    `position_sensitive`, each bin of each output channel reads an input channel of its own.
    """
    bins, scale = _read_attributes(data, rois, pooled_size, spatial_scale)
    ratio = max(attributes.integer("sample_ratio", sample_ratio), 0)
    if ratio > MAX_SAMPLES:
        raise ArgumentError(f"sample_ratio can be at most {MAX_SAMPLES}, not {ratio}")
    is_position_sensitive = attributes.flag("position_sensitive", position_sensitive)
    if is_position_sensitive and data.shape[1] % (bins[0] * bins[1]):
        raise ArgumentError(f"{data.shape[1]} channels cannot be divided among {bins} bins")
    grid = _Grid(
        data.shape, bins, scale, ratio, is_position_sensitive, attributes.flag("aligned", aligned)
    )
    return roi_sample.rule(data, rois, grid)
