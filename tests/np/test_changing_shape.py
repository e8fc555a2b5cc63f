"""`x.resize` and `x.shape = ...` never change an array under a call that is using it."""

import operator

import numpy
import pytest
from support import DEADLINE, Gate, in_thread, until_a_thread_waits

from plait import engine, np

CHANGES = [lambda x: x.resize(3), lambda x: setattr(x, "shape", (2, 3))]
IN_USE = "while a call is using it"


def in_sync_mode(function):
    def call(*args):
        with engine.sync():
            return function(*args)

    return call


@pytest.mark.parametrize("change", CHANGES, ids=["resize", "shape"])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x, mask, _: x[mask], [[0, 1], [4, 5]]),
        (lambda x, mask, _: x[mask, [1]], [1, 5]),
        (lambda x, _, index: x[index], [2, 3]),
        (lambda x, _, index: x[index:, 0], [2, 4]),
        (lambda x, mask, _: (operator.setitem(x, (mask, [1]), 9), x[:, 1])[1], [9, 3, 9]),
        (in_sync_mode(lambda x, _, index: x + index), [[1, 2], [3, 4], [5, 6]]),
        (
            in_sync_mode(lambda x, mask, _: np.concatenate([x, mask[None, :2]])[2:]),
            [[4, 5], [1, 0]],
        ),
        (
            in_sync_mode(lambda x, mask, _: engine.push(lambda a, _: a + 0, [x, mask]).result()),
            [[0, 1], [2, 3], [4, 5]],
        ),
    ],
)
def test_it_is_refused_while_a_call_waits_for_another_argument(call, expected, change):
    x, mask = np.array([[0, 1], [2, 3], [4, 5]]), np.array([True, False, True])
    index = np.array([0, 1]).sum()
    with Gate(writes=[mask, index]):
        result = in_thread(call, x, mask, index)
        until_a_thread_waits()
        with pytest.raises(ValueError, match=IN_USE):
            change(x)
    assert result.result(DEADLINE).tolist() == expected
    del result
    x.shape = 6
    assert x.shape == (6,)


@pytest.mark.parametrize("wait", [lambda x: x.wait_to_read(), lambda x: np.arange(6)[x]])
def test_it_is_refused_while_the_array_itself_is_awaited(wait):
    x = np.ones(6, bool)
    with Gate(writes=[x]):
        result = in_thread(wait, x)
        until_a_thread_waits()
        with pytest.raises(ValueError, match=IN_USE):
            x.shape = 2, 3
    result.result(DEADLINE)


@pytest.mark.parametrize("export", [numpy.from_dlpack, lambda x: numpy.asarray(x, copy=False)])
def test_an_export_that_is_waiting_keeps_the_shape_that_it_began_with(export):
    x = np.arange(6)
    with Gate(writes=[x]):
        result = in_thread(export, x)
        until_a_thread_waits()
        x.shape = 2, 3
    assert result.result(DEADLINE).tolist() == list(range(6))


def test_queued_work_is_no_obstacle():
    x = np.arange(6)
    with Gate(writes=[x]):
        doubled = x * 2
        x.shape = 2, 3
    assert (doubled.tolist(), x.shape) == ([0, 2, 4, 6, 8, 10], (2, 3))
