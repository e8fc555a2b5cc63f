"""Changes of an image's height and width, one axis at a time.

Each new pixel is a weighted sum of a few old ones. A matrix product would do that too, but its cost
would grow with the image, and it would spread one NaN over the whole plane.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, float64, int64
from plait.ops.core.plans import Composition, Plan, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.core.windows import Window
from plait.ops.library.nn.convolution import deconvolution
from plait.ops.library.nn.layer_checks import float_dtype
from plait.ops.library.nn.pooling import pooling

TAP_KINDS = ("corners", "centres", "average")

# For each mode, the parity of the new size, and what is added to a size of the other parity.
PARITIES = {
    "to_even_down": (0, -1),
    "to_even_up": (0, 1),
    "to_odd_down": (1, -1),
    "to_odd_up": (1, 1),
}


@declare(
    lambda: (call(kind, 5, new, "float32") for kind in TAP_KINDS for new in (1, 3, 8)),
    spellings="",
    takes_out=False,
)
def resizing_taps(kind: str, old: int, new: int, dtype: Any, ctx: Any = None) -> Plan:
    """The old pixels that make up each new one, and their weights, both as (taps, new)."""
    dtype = attributes.dtype_of(dtype)
    count = min(-(-old // new) + 1, old) if kind == "average" else 2

    def reference(xp: ModuleType) -> tuple[Any, Any]:
        pixels, taps = xp.arange(new, dtype=int64), xp.arange(count, dtype=int64)[:, None]
        if kind == "average":
            first, end = pixels * old // new, ((pixels + 1) * old + new - 1) // new
            weights = (first + taps < end) / (end - first)
            return xp.minimum(first + taps, end - 1), weights.astype(dtype)
        if kind == "corners" or new == 1:
            at = pixels * ((old - 1) / max(new - 1, 1))
        else:
            at = xp.maximum((pixels + 0.5) * (old / new) - 0.5, 0)
        first = xp.floor(at)
        weights = xp.stack([1 - (at - first), at - first])
        return xp.minimum(first.astype(int64) + taps, old - 1), weights.astype(dtype)

    outputs = [Output((count, new), int64), Output((count, new), dtype)]
    return Plan([], outputs, reference, context=attributes.context_of(ctx))


def _resize(data: Spec, sizes: Shape, kind: str) -> Composition:
    if min(data.shape[2:] + sizes) < 1:
        raise ArgumentError(f"an image of size {data.shape[2:]} cannot be resized to {sizes}")

    def compute(F: Any, images: Any) -> Any:
        # Resizing the width is slower, so it is done while the height is at its smallest.
        for axis in (3, 2) if sizes[0] > data.shape[2] else (2, 3):
            old, new = data.shape[axis], sizes[axis - 2]
            if old != new:
                pixels, weights = F.resizing_taps(kind, old, new, images._dtype, images.context)
                weights = F.view(weights, weights.shape + (1,) * (3 - axis))
                images = F.sum(F.take(images, pixels, axis) * weights, axis)
        return images

    outputs = [Output(data.shape[:2] + sizes, float_dtype(data))]
    return Composition([data], outputs, compute, widens=True)


def _new_size(name: str, given: Any, scale: Any, old: int, mode: str) -> int:
    if mode == "size" and attributes.is_none(scale):
        return attributes.integer(name, given, 1)
    factor = attributes.real(f"scale_{name}", scale)
    if not 0 < factor < 2**31:
        raise ArgumentError(f"scale_{name} must be above 0 and below 2**31, not {factor}")
    odd = old % 2 if mode == "odd_scale" else 0
    return int(np.float32(factor) * np.float32(old - odd)) + odd  # so that 0.7 of 10 is 7


def _images() -> Iterator[Data]:
    yield from (Data((2, 2, 4, 5), dtype, tame=True) for dtype in FLOATS)
    yield Data((0, 2, 3, 3))


def _bilinear_samples() -> Iterator[Call]:
    yield from (call(data, height=7, width=3) for data in _images())
    data = Data((1, 2, 3, 4), float64, tame=True)
    yield call(data, scale_height=0.7, scale_width=2, align_corners=False)
    yield call(data, Data((1, 1, 3, 4), float64), mode="like")


@declare(
    _bilinear_samples, name="BilinearResize2D", spellings="contrib.BilinearResize2D", epsilons=4
)
def bilinear_resize(
    data: Spec,
    like: Spec | None = None,
    height: Any = 1,
    width: Any = 1,
    scale_height: Any = None,
    scale_width: Any = None,
    mode: Any = "size",
    align_corners: Any = True,
) -> Composition:
    """Resizes (batch, channels, height, width) by linear interpolation along both axes.

    In mode "size", each new size is given, or is the old one times its scale. "odd_scale" scales an
    odd size as `(size - 1) * scale + 1`, and "like" takes the sizes of `like`. "to_even_down",
    "to_even_up", "to_odd_down" and "to_odd_up" change a size by 1 if they must. With
    `align_corners` the corner pixels' centres stay in place, and otherwise the image's edges do.
    """
    attributes.check_images(data)
    attributes.choice("mode", mode, ("size", "odd_scale", "like", *PARITIES))
    if like is not None and mode != "like":
        raise ArgumentError(f"like is only for mode='like', not {mode!r}")
    if mode == "like":
        model = attributes.array("like", like)
        attributes.check_images(model, "like")
        sizes = model.shape[2:]
    elif mode in PARITIES:
        parity, step = PARITIES[mode]
        sizes = tuple(size + step * (size % 2 != parity) for size in data.shape[2:])
    else:
        sizes = (
            _new_size("height", height, scale_height, data.shape[2], mode),
            _new_size("width", width, scale_width, data.shape[3], mode),
        )
    kind = "corners" if attributes.flag("align_corners", align_corners) else "centres"
    return _resize(data, sizes, kind)


@declare(
    lambda: (call(data, size) for data in _images() for size in [(), (3, 7)]),
    name="AdaptiveAvgPooling2D",
    spellings="contrib.AdaptiveAvgPooling2D",
    epsilons=8,
)
def adaptive_avg_pooling(data: Spec, output_size: Any = ()) -> RuleResult:
    """Averages (batch, channels, height, width) over a grid of `output_size` windows.

    That is a height and a width, or one number for both, and 1 by default. Where the grid cuts
    through a pixel, both windows have it.
    """
    attributes.check_images(data)
    given = attributes.optional_integers("output_size", output_size, 1)
    if len(given) > 2:
        raise ArgumentError(f"output_size takes at most a height and a width, not {given}")
    sizes = (given[0], given[-1]) if given else (1, 1)
    kernel, rests = zip(*map(divmod, data.shape[2:], sizes), strict=True)
    if any(rests):
        return _resize(data, sizes, "average")
    return pooling.rule(data, kernel, "avg", stride=kernel)


def _nearest_upsampling(inputs: list[Spec], factor: int, joins: bool) -> Composition:
    """Enlarges the first input by `factor` and the others to match, then joins or adds them."""
    first, shared = inputs[0], 1 if joins else 2
    sizes = tuple(size * factor for size in first.shape[2:])
    factors = [factor, *(sizes[0] // max(each.shape[2], 1) for each in inputs[1:])]
    for each, n in zip(inputs, factors, strict=True):
        reached = tuple(n * size for size in each.shape[2:])
        if each.shape[:shared] != first.shape[:shared] or reached != sizes:
            raise ArgumentError(
                f"shape {each.shape} cannot be enlarged to match {first.shape[:2] + sizes}"
            )

    def enlarged(F: Any, small: Any, n: int) -> Any:
        if small.size == 0:
            return F.view(small, small.shape[:2] + sizes)
        blocks = Window(sizes, (n, n), (n, n), (1, 1), (0, 0), small.shape[2:])
        return F.unpool(small, blocks, "sum")

    def compute(F: Any, *images: Any) -> Any:
        large = [enlarged(F, *each) for each in zip(images, factors, strict=True)]
        return large[0] if len(large) == 1 else F.concat(*large) if joins else F.add_n(*large)

    channels = sum(each.shape[1] for each in inputs) if joins else first.shape[1]
    outputs = [Output((first.shape[0], channels, *sizes), float_dtype(*inputs))]
    return Composition(inputs, outputs, compute, widens=True)


def _upsampling_samples() -> Iterator[Call]:
    yield from (call(data, scale=2, sample_type="nearest") for data in _images())
    images = Data((1, 2, 2, 4), tame=True), Data((1, 2, 1, 2), tame=True)
    for mode in ("concat", "sum"):
        yield call(*images, scale=3, sample_type="nearest", multi_input_mode=mode)
    weight = Data((2, 1, 4, 4), tame=True)
    yield call(images[0], weight, scale=2, sample_type="bilinear", num_filter=2)


@declare(_upsampling_samples, name="UpSampling", epsilons=16)
def upsampling(
    *data: Spec,
    scale: Any,
    sample_type: Any,
    num_filter: Any = 0,
    multi_input_mode: Any = "concat",
    num_args: Any = None,
    workspace: Any = None,
) -> RuleResult:
    """Enlarges (batch, channels, height, width) `scale` times.

    "nearest" repeats pixels. More inputs are brought to the size of the first result, and are then
    joined along the channels, or added if `multi_input_mode` is "sum". "bilinear" takes the data
    and a weight of shape (channels, 1, k, k), where k is `2 * scale - scale % 2`, and deconvolves
    each channel.
    """
    inputs = [attributes.array("each input", each) for each in data or (None,)]
    for each in inputs:
        attributes.check_images(each, "each input")
    factor = attributes.integer("scale", scale, 1)
    joins = attributes.choice("multi_input_mode", multi_input_mode, ("concat", "sum")) == "concat"
    if attributes.choice("sample_type", sample_type, ("nearest", "bilinear")) == "nearest":
        return _nearest_upsampling(inputs, factor, joins)
    if len(inputs) != 2:
        raise ArgumentError(f"'bilinear' takes the data and a weight, not {len(inputs)} arrays")
    channels = attributes.integer("num_filter", num_filter, 0) or inputs[0].shape[1]
    kernel, stride, pad = ((n, n) for n in (2 * factor - factor % 2, factor, factor // 2))
    return deconvolution.rule(
        *inputs, None, kernel, stride, pad=pad, num_filter=channels, num_group=channels
    )
