"""Kernel arguments, laid out as the structs `Input`, `Rows` and `Geometry` in `kernels/`.

CuPy checks neither their number nor their types, and picks its own widths for Python's numbers. So
it is given only NumPy scalars, and NumPy arrays of one element, whose bytes it passes by value.
"""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from plait import _core
from plait.ops.backends.gpu.device_steps import Frame
from plait.ops.core.specs import Shape, Spec

Packed = np.int64 | np.uint64 | np.ndarray[Any, np.dtype[np.void]]

Late = Callable[[Frame], Packed]
"""An argument that differs from run to run."""

MOST_AXES = 64


def pointer(spec: Spec) -> Late:
    assert spec.slot != _core.SCALAR_SLOT, "a scalar has no address on the device"
    return lambda frame: np.uint64(frame.address(spec))


def input_of(spec: Spec) -> Late:
    """An array by its address, or one of the task's scalars by value."""
    pack = _packer("Q 8s")
    if spec.slot != _core.SCALAR_SLOT:
        return lambda frame: pack(frame.address(spec), b"")
    assert spec.size == 1 or not any(spec.strides), "only one scalar fits"
    one = spec.view((), ())
    return lambda frame: pack(0, frame.scalars(one).tobytes())


def rows(values: Spec, positions: Spec | None) -> Late:
    outer, length, inner = values.shape
    pack, sizes = _packer("2Q 3q"), (outer * inner, length, inner)
    if positions is None:
        return lambda frame: pack(frame.address(values), 0, *sizes)
    return lambda frame: pack(frame.address(values), frame.address(positions), *sizes)


def geometry(*specs: Spec) -> Packed:
    """The shape that the arrays share, which is not empty, and the strides of each."""
    assert all(spec.shape == specs[0].shape for spec in specs)
    axes = merged_axes(*specs)
    words = [word for size, strides in axes for word in (size, *strides)]
    room = MOST_AXES * (1 + len(specs))
    return _packer(f"2q {room}q")(specs[0].size, len(axes), *words, *[0] * (room - len(words)))


def merged_axes(*specs: Spec) -> list[tuple[int, Shape]]:
    """The fewest axes that keep the row-major order, since each costs a division per element."""
    axes: list[tuple[int, Shape]] = []
    for axis, size in enumerate(specs[0].shape):
        if size == 1:
            continue
        strides = tuple(spec.strides[axis] for spec in specs)
        if axes and axes[-1][1] == tuple(size * stride for stride in strides):
            size *= axes.pop()[0]
        axes.append((size, strides))
    return axes or [(1, (0,) * len(specs))]


@cache
def _packer(layout: str) -> Callable[..., Packed]:
    # A dtype without fields: CuPy reads `__array_interface__` at every launch, and NumPy takes
    # microseconds to describe fields there.
    fields = struct.Struct(layout)
    opaque = np.dtype((np.void, fields.size))
    return lambda *values: np.array(fields.pack(*values), opaque)
