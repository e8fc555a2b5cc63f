"""Faults that the samples must show. test_stand_in.py runs these, on the stand-in."""

import numpy as np
import pytest
from on_gpu import samples

import plait as mx
from plait import _core
from plait.engine._errors import DeviceError
from plait.ops.backends.gpu import programs
from plait.ops.backends.gpu.commands import KernelLaunch
from plait.ops.core.samples import Data, call


@pytest.fixture
def subtract_with(monkeypatch, rng):
    """Checks a subtraction, each of whose launches is first put through the given functions."""

    def check(*changes):
        def load_changed(command, *rest):
            for change in changes if isinstance(command, KernelLaunch) else ():
                command = change(command)
            return load(command, *rest)

        monkeypatch.setattr(programs, "load_command", load_changed)
        data = Data((10_000,), np.dtype("float32"), tame=True)
        with mx.gpu():
            samples.check(samples.ALL["subtract"], call(data, data), rng, (samples.contiguous,))

    load = programs.load_command
    yield check
    _core.forget_plans()


def short_grid(launch):
    assert launch.blocks > 1
    return launch._replace(blocks=launch.blocks - 1)


def without_looping(launch):
    """Each thread does only its first item."""
    step = "return static_cast<Index>(gridDim.x) *"
    assert step in launch.kernel.source
    source = launch.kernel.source.replace(step, "return 100000 *")
    return launch._replace(kernel=launch.kernel._replace(source=source))


def test_a_short_grid_is_caught_once_the_kernel_relies_on_its_grid(subtract_with):
    subtract_with(short_grid)
    subtract_with(without_looping)
    with pytest.raises(AssertionError, match="not equal"):
        subtract_with(short_grid, without_looping)


def test_an_empty_grid_is_caught(subtract_with):
    with pytest.raises(DeviceError, match="the grid is empty"):
        subtract_with(lambda launch: launch._replace(blocks=0))


@pytest.mark.parametrize(
    "change", [lambda arguments: arguments[:-1], lambda a: [[*a[0], bytes(4)], *a[1:]]]
)
def test_a_wrong_number_or_size_of_arguments_is_caught(subtract_with, change):
    with pytest.raises(AssertionError, match="has parameters of"):
        subtract_with(lambda launch: launch._replace(arguments=change(launch.arguments)))
