"""The checks on the host can fail."""

import re

import numpy as np
import pytest

import plait
from plait.ops.backends.gpu import sources
from plait.ops.backends.gpu.commands import COUNTER_SLOT, CudaKernel
from plait.ops.core.dtypes import int64
from plait.ops.core.specs import Spec

from .host_device import HERE, Crash, HostDevice

PLANTED = (HERE / "planted.cu").read_text()


def planted(name):
    source, namespace = sources.generated(PLANTED)
    return CudaKernel(source, f"{namespace}::{name}")


def emit_kernels(steps):
    for name in re.findall(r"^KERNEL (\w+)", PLANTED, re.MULTILINE):
        steps.launch(planted(name), 1, 1)


def run(program, name, count=5, backwards=False):
    with HostDevice(program, backwards) as device:
        words = device.put(np.zeros(5, "i8"))
        device.steps.launch(planted(name), 1, 64, words, count)
        device.run()
        return device.get(words).tolist()


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("overread", "heap-buffer-overflow"),
        ("misaligned", "misaligned address"),
        ("shared_overflow", "out of bounds"),
        ("divergent_barrier", "divergent barrier"),
    ],
)
@pytest.mark.parametrize("backwards", [False, True])
def test_a_planted_fault_is_caught(program, name, complaint, backwards):
    with pytest.raises(Crash, match=complaint):
        run(program, name, backwards=backwards)


def test_a_missing_barrier_shows_in_one_of_the_orders(program):
    assert run(program, "missing_barrier") == [5] * 5
    assert run(program, "missing_barrier", backwards=True) != [5] * 5


def test_an_argument_of_the_wrong_width_is_caught(program):
    with pytest.raises(Crash, match="not as wide"):
        run(program, "missing_barrier", [bytes(4)])


def test_a_counter_that_is_left_set_is_caught(program):
    with HostDevice(program) as device:
        counters = Spec((5,), (8,), int64, plait.cpu(), COUNTER_SLOT)
        device.steps.launch(planted("missing_barrier"), 1, 64, counters, 5)
        with pytest.raises(AssertionError, match="left a counter set"):
            device.run()
