"""The copies that turn a sliding window into steps on plain arrays.

*Unfolding* (im2col) copies out the input element that each tap covers, for each output position.
*Folding* (col2im) is its transpose.
"""

from collections.abc import Iterator
from itertools import product

from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.steps import Steps
from plait.ops.core.tiles import Tile
from plait.ops.core.windows import Window, disjoint_taps


def unfold(
    steps: Steps,
    images: Spec,
    window: Window,
    outputs: Tile,
    at: int,
    dtype: DType,
    fill: float = 0,
) -> Spec:
    """Unfolds (..., *input_size), with any strides, to contiguous (..., *outputs.shape).

    The axes of the kernel are inserted at axis `at`, and the padding has the value `fill`.
    """
    window, inputs = window.crop(outputs)
    images = inputs.of(images, _spatial_axes(images, window))
    if window.padded_size != window.input_size:
        padded = _padded_scratch(steps, images, window, dtype)
        steps.copy(steps.constant(fill, dtype), padded)
        steps.copy(images, _interior(padded, window))
        images = padded
    return steps.copy_of(_unfolded_view(images, window, at), dtype)


class Fold:
    """Adds up unfolded values of `dtype` into images of the shape of `out`.

    `result` is `out` itself if that needs neither padding nor conversion, and otherwise scratch.
    Each tap must be added exactly once for each output position.
    """

    def __init__(self, steps: Steps, window: Window, at: int, dtype: DType, out: Spec) -> None:
        self._steps, self._window, self._at = steps, window, at
        is_direct = window.padded_size == window.input_size and out.dtype == dtype
        total = out if is_direct else _padded_scratch(steps, out, window, dtype)
        self.result = out if is_direct else _interior(total, window)
        self._unfolded = _unfolded_view(total, window, at)
        self._is_one_to_one = (
            window.kernel == window.stride
            and max(window.dilate) == 1
            and self._unfolded.size == total.size
        )
        self._is_empty = True
        if not self._is_one_to_one:
            steps.clear(total)

    def add(self, values: Spec, taps: Tile, outputs: Tile) -> None:
        """`values` is contiguous with the size of those tiles unfolded, or broadcasts to them."""
        window, kernel_axes = self._window, range(self._at, self._at + len(taps.shape))
        targets = outputs.of(self._unfolded, _spatial_axes(self._unfolded, window))
        targets = taps.of(targets, kernel_axes)
        values = values.reshape(*targets.shape) if values.size == targets.size else values
        values = values.broadcast_to(targets.shape)

        # A step must not write an element twice, so taps that can overlap are added in turn.
        runs = [*map(disjoint_taps, taps.shape, window.dilate, window.stride, outputs.shape)]
        for start in product(*map(range, [0] * len(runs), taps.shape, runs)):
            lengths = (min(run, n - i) for i, run, n in zip(start, runs, taps.shape, strict=True))
            turn = Tile(start, tuple(lengths))
            source, target = turn.of(values, kernel_axes), turn.of(targets, kernel_axes)
            if self._is_empty or self._is_one_to_one:
                self._steps.copy(source, target)
            else:
                self._steps.elementwise("add", (target, source), target)
            self._is_empty = False


def _spatial_axes(images: Spec, window: Window) -> range:
    return range(images.ndim - len(window.kernel), images.ndim)


def _padded_scratch(steps: Steps, images: Spec, window: Window, dtype: DType) -> Spec:
    return steps.scratch(images.shape[: -len(window.kernel)] + window.padded_size, dtype)


def _interior(padded: Spec, window: Window) -> Spec:
    return Tile(window.pad, window.input_size).of(padded, _spatial_axes(padded, window))


def _unfolded_view(padded: Spec, window: Window, at: int) -> Spec:
    """(..., *padded_size) as (..., *output_size), with the kernel's axes inserted at axis `at`."""
    rank = len(window.kernel)

    def strides(counts: Shape, gaps: Shape) -> Iterator[int]:
        axes = zip(counts, gaps, padded.strides[-rank:], strict=True)
        return (stride * (gap if count > 1 else 1) for count, gap, stride in axes)

    of_taps = strides(window.kernel, window.dilate)
    of_outputs = strides(window.output_size, window.stride)
    return padded.view(
        (*padded.shape[:at], *window.kernel, *padded.shape[at:-rank], *window.output_size),
        (*padded.strides[:at], *of_taps, *padded.strides[at:-rank], *of_outputs),
    )
