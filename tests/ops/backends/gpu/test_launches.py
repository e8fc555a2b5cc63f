"""What is asked of the device, whatever the sizes."""

import re
import struct

import pytest

from plait.ops.backends.gpu import arguments, commands, sources
from plait.ops.core.dtypes import float32, float64, int32, int64

from . import catalogue
from .host_device import MAX_PARAMETER_BYTES


def parameter_bytes(command):
    """With the padding that may come between two parameters."""
    sizes = [
        sum(len(field) if isinstance(field, bytes) else 8 for field in argument)
        for argument in command.arguments
    ]
    return sum(-(-size // 8) * 8 for size in sizes)


def test_an_empty_map_launches_nothing():
    for emit in catalogue.MAPS:
        assert catalogue.launches(emit, 0) == []


def test_a_launch_keeps_to_the_limits_however_large_the_arrays():
    for command in catalogue.launches_of_every_step(2**40):
        assert 1 <= command.blocks < 2**31
        assert 1 <= command.threads <= commands.MAX_THREADS
        assert parameter_bytes(command) <= MAX_PARAMETER_BYTES


def test_the_map_with_the_most_operands_fits_with_the_most_axes():
    def emit(steps):
        out = steps.scratch((2,) * 58, float32)
        weight = out.transpose(*reversed(range(out.ndim)))
        steps.update("adam", [steps.constant(0, float64)] * 7, weight, out, [out, out], out)

    (command,) = catalogue.launches(emit)
    assert command.kernel.name.endswith("Geometry<5, 64, int64>>")
    assert parameter_bytes(command) <= MAX_PARAMETER_BYTES


def test_a_map_of_a_new_size_needs_no_new_kernel():
    for emit in catalogue.MAPS:
        small, large = (catalogue.launches(emit, length) for length in (17, 2**20))
        assert [each.kernel for each in small] == [each.kernel for each in large]


def test_the_catalogue_has_every_kernel_in_the_sources():
    defined = {
        f"{path.stem}::{name}"
        for path in sources.FOLDER.iterdir()
        for name in re.findall(
            r"^(?:KERNEL|LINE_KERNEL\(.*?\))\s(\w+)", path.read_text(), re.MULTILINE
        )
    }
    assert {kernel.name.partition("<")[0] for kernel in catalogue.kernels()} == defined


def test_a_geometry_has_no_needless_axes():
    array = catalogue.new_steps().scratch((2, 3, 1, 4), float32)
    row = array.row(0).row(0).broadcast_to(array.shape)
    assert arguments.merged_axes(array, array) == [(24, (4, 4))]
    assert arguments.merged_axes(array, row) == [(6, (16, 0)), (4, (4, 4))]


def test_indices_are_wide_only_if_the_elements_or_the_bytes_are_too_many():
    array = catalogue.new_steps().scratch((2**29 + 1,), float32)
    assert arguments.index_dtype(array.narrow(0, 1, 2**29)) == int32
    assert arguments.index_dtype(array.along(0, range(2**29, -1, -(2**29)))) == int64
    assert arguments.index_dtype(array.row(0).broadcast_to((2**31,))) == int64


@pytest.mark.parametrize(
    ("other", "is_packable"),
    [
        (lambda steps, a: a, True),
        (lambda steps, a: steps.constant(1, float32), True),
        (lambda steps, a: a.row(0), True),
        (lambda steps, a: a.narrow(1, 0, 1), True),
        (lambda steps, a: a.flip([1]), False),
    ],
    ids=["array", "scalar", "row", "column", "reversed"],
)
def test_a_map_goes_by_packs_unless_an_operand_is_strided(other, is_packable):
    def emit(steps):
        array = steps.scratch((64, 64), float32)
        steps.elementwise("add", (array, other(steps, array)), array)

    (command,) = catalogue.launches(emit)
    assert command.arguments[-1] == [struct.pack("q", 4096 * is_packable)]
    assert command.blocks == (4 if is_packable else 16)
