"""Kernel arguments for sliding windows, laid out as the structs in `kernels/windows.cuh`."""

import math

from plait.ops.backends.gpu.arguments import MAX_INT32_ITEMS, divisor, index_dtype
from plait.ops.backends.gpu.commands import Address, Argument, words
from plait.ops.core.dtypes import int32
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.windows import Window

AXES = 3

MAX_TAPS = 256
"""One thread goes through a whole window, so a larger one is better unfolded."""


def suits_direct_kernels(window: Window, *arrays: Spec) -> bool:
    """Whether the window is small, no array is empty, and 32-bit indices are enough."""
    distances = (*window.padded_size, *window.stride, *window.dilate)
    return (
        window.taps <= MAX_TAPS
        and max(distances) <= MAX_INT32_ITEMS // 2
        and all(array.size for array in arrays)
        and index_dtype(*arrays) == int32
    )


def spatial(numbers: Shape, missing: int) -> Shape:
    """A number for each of the kernels' spatial axes."""
    return (*[missing] * (AXES - len(numbers)), *numbers)


def ints(*numbers: int) -> bytes:
    return words(*numbers, dtype=int32)


def window_of(window: Window) -> Argument:
    fields = (spatial(field, int(name != "pad")) for name, field in window._asdict().items())
    packed = []
    for inputs, taps, stride, *rest in zip(*fields, strict=True):
        packed += [ints(inputs, taps, stride, *rest), divisor(stride, int32)]
    return packed


def size_of(size: int) -> Argument:
    """An int, and the Divisor for it."""
    return [ints(size), divisor(size, int32)]


def extent_of(shape: Shape) -> Argument:
    sizes = shape[1], *spatial(shape[2:], 1)
    return [ints(math.prod(shape)), *(field for size in sizes for field in size_of(size))]


def images_of(array: Spec | None) -> Argument:
    if array is None:
        return [bytes(32)]
    # The stride of an axis of size 1 may be anything.
    axes = zip(array.strides, array.shape, strict=True)
    strides = tuple(stride if size > 1 else 0 for stride, size in axes)
    return [Address(array), ints(*strides[:2], *spatial(strides[2:], 0)), bytes(4)]
