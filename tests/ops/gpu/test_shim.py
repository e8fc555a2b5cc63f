"""The checks on the host can fail."""

import numpy as np
import pytest

from plait.ops.backends.gpu.launch import Launch, Work

from .host_device import Crash, HostDevice


def run(program, name, count=5, backwards=False):
    with HostDevice(program, backwards) as device:
        words = device.put(np.zeros(5, "i8"))
        Launch(device, f"planted::{name}", Work(5), [words, count])(device)
        return device.get(words).tolist()


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("overread", "heap-buffer-overflow"),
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
        run(program, "missing_barrier", np.int32(5))
