"""Kernel arguments, laid out as the structs of the same names in `kernels/`.

CuPy checks neither their number nor their types, and picks its own widths for Python's numbers. So
it is given only NumPy scalars, and structured arrays of one element, which it passes by value.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from plait import _core
from plait.ops.device_steps import Frame
from plait.ops.specs import Shape, Spec

Packed = np.int64 | np.uint64 | np.ndarray[Any, np.dtype[np.void]]

Late = Callable[[Frame], Packed]
"""An argument that differs from run to run."""

MOST_AXES = 64

INPUT = np.dtype([("address", "u8"), ("scalar", "u8")])
ROWS = np.dtype(
    [("values", "u8"), ("positions", "u8"), ("count", "i8"), ("length", "i8"), ("inner", "i8")]
)


def pointer(spec: Spec) -> Late:
    assert spec.slot != _core.SCALAR_SLOT, "a scalar has no address on the device"
    return lambda frame: np.uint64(frame.address(spec))


def input_of(spec: Spec) -> Late:
    """An array by its address, or one of the task's scalars by value."""
    if spec.slot != _core.SCALAR_SLOT:
        return lambda frame: np.array((frame.address(spec), 0), INPUT)
    assert spec.size == 1 or not any(spec.strides), "only one scalar fits"
    one = spec.view((), ())
    return lambda frame: np.array(
        (0, int.from_bytes(frame.scalars(one).tobytes(), "little")), INPUT
    )


def rows(values: Spec, positions: Spec | None) -> Late:
    outer, length, inner = values.shape

    def pack(frame: Frame) -> Packed:
        labels = 0 if positions is None else frame.address(positions)
        return np.array((frame.address(values), labels, outer * inner, length, inner), ROWS)

    return pack


def geometry(*specs: Spec) -> Packed:
    """The shape that the arrays share, which is not empty, and the strides of each."""
    assert all(spec.shape == specs[0].shape for spec in specs)
    axes = _merged_axes(specs)
    axis = np.dtype([("size", "i8"), ("strides", "i8", (len(specs),))])
    packed = np.zeros((), [("size", "i8"), ("rank", "i8"), ("axes", axis, (MOST_AXES,))])
    packed["size"], packed["rank"] = specs[0].size, len(axes)
    packed["axes"][: len(axes)] = axes
    return packed


def _merged_axes(specs: tuple[Spec, ...]) -> list[tuple[int, Shape]]:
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
