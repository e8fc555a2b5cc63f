"""What is asked of CuPy and of the device."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from plait import _core
from plait.ops.backends.gpu import CudaSteps, CupyCompiler, arguments, compiling, launch
from plait.ops.core.dtypes import float32

from . import catalogue


def test_empty_arrays_launch_nothing():
    assert catalogue.launches_of_every_step(0) == []


@pytest.mark.parametrize("limit", [1, 96, 1024])
def test_a_launch_keeps_to_the_limits_however_large_the_arrays(limit):
    launches = catalogue.launches_of_every_step(2**40, max_threads_per_block=limit)
    assert {name for name, *_ in launches} == set(catalogue.kernels())
    for name, (blocks,), (threads,), args in launches:
        assert 1 <= blocks <= launch.MOST_BLOCKS
        assert threads == min(limit, launch.MOST_THREADS)
        assert sum(arg.nbytes for arg in args) <= 4096  # all that CUDA 12.0 allows
        if "select" in name:
            source, target, k = args[:3]
            assert catalogue.row_length(source) / (catalogue.row_length(target) // k) < 2**32 - 1


def test_arguments_are_of_the_kinds_that_cupy_passes_unchanged():
    for args in catalogue.kernels().values():
        for arg in args:
            is_struct = type(arg) is np.ndarray and arg.size == 1 and arg.dtype.kind == "V"
            assert is_struct or type(arg) in (np.int64, np.uint64)


def test_the_catalogue_has_every_kernel_in_the_sources():
    defined = {
        f"{path.stem}::{name}"
        for path in compiling.FOLDER.glob("*.cu")
        for name in re.findall(r"^KERNEL (\w+)", path.read_text(), re.MULTILINE)
    }
    assert {name.partition("<")[0] for name in catalogue.kernels()} == defined


def test_a_geometry_has_room_for_any_array_and_no_needless_axes():
    assert arguments.MOST_AXES >= _core.MAX_AXES
    array = CudaSteps(catalogue.new_cells(), None).scratch((2, 3, 1, 4), float32)
    row = array.row(0).row(0).broadcast_to(array.shape)
    assert arguments.merged_axes(array, array) == [(24, (4, 4))]
    assert arguments.merged_axes(array, row) == [(6, (16, 0)), (4, (4, 4))]


def test_a_kernel_is_compiled_when_first_needed_and_once_for_each_device():
    compiled, current = [], SimpleNamespace(device=0)

    def raw_module(*, code, options, name_expressions):
        compiled.append((current.device, *name_expressions))
        return SimpleNamespace(get_function=lambda name: object())

    runtime = SimpleNamespace(getDevice=lambda: current.device)
    compiler = CupyCompiler(
        SimpleNamespace(RawModule=raw_module, cuda=SimpleNamespace(runtime=runtime))
    )
    catalogue.lay_every_step(CudaSteps(catalogue.new_cells(), compiler), 1000)
    assert compiled == []

    name = "scattering::clear"
    first = compiler.kernel(name)
    assert compiler.kernel(name) is first
    current.device = 1
    assert compiler.kernel(name) is not first
    assert compiled == [(0, name), (1, name)]
