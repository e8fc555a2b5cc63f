"""The helper that other tests rely on finds what a real Ctrl-C can break, and nothing else."""

import threading

import numpy as np
import pytest
from interrupting import every_interrupt


def test_it_stops_between_any_two_calls():
    lengths = []
    for interrupt in every_interrupt():
        done = []
        interrupt(lambda done=done: [done.append(step) for step in range(3)])
        lengths.append(len(done))
    assert set(lengths) == {0, 1, 2, 3}


@pytest.mark.parametrize(("kind", "leaks"), [(threading.Lock, False), (threading.Condition, True)])
def test_only_a_block_written_in_python_can_be_left_open(kind, leaks):
    left_held = []
    for interrupt in every_interrupt():
        lock = threading.Lock()
        block = lock if kind is threading.Lock else kind(lock)

        def work(block=block):
            with block:
                return len(str(block))

        interrupt(work)
        left_held.append(lock.locked())
    assert any(left_held) == leaks


def test_a_swallowed_interrupt_is_reported():
    def swallow():
        try:
            len(str(1))
        except KeyboardInterrupt:
            return

    with pytest.raises(AssertionError, match="swallowed"):
        [interrupt(swallow) for interrupt in every_interrupt()]


def test_it_leaves_numpy_as_it_was_for_later_tests():
    values, errors = np.ones(1), np.geterr()

    def work():
        with np.errstate(all="raise"):
            repr(values)

    for interrupt in every_interrupt():
        interrupt(work)
        assert (np.geterr(), repr(values)) == (errors, "array([1.])")
