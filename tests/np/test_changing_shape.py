"""`x.resize` and `x.shape = ...` never change an array under a call that is using it."""

import gc
import operator

import numpy
import pytest
from gpus import simulated_gpus
from support import DEADLINE, Gate, in_thread, until_a_thread_waits

import plait
from plait import engine, np
from plait.engine import _closures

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


@pytest.mark.parametrize("use", [lambda x: x.__iadd__(1), lambda x: x[:2], np.ndarray.attach_grad])
def test_resize_is_refused_if_the_array_is_used_while_it_waits(use):
    x = np.ones(4)
    with Gate(writes=[x]):
        resizing = in_thread(x.resize, 6)
        until_a_thread_waits()
        _kept = use(x)
    with pytest.raises(ValueError, match="another thread used the array"):
        resizing.result(DEADLINE)
    assert x.shape == (4,)


def test_a_gpu_closure_gets_the_storage_whose_layout_it_read(monkeypatch):
    def place_and_resize(*arguments, place=_closures.choose_placement):
        placement = place(*arguments)
        with pytest.raises(ValueError, match="shares its memory"):
            x.resize(2)
        return placement

    with simulated_gpus():
        x = np.ones(1000, device=plait.gpu())
        monkeypatch.setattr(_closures, "choose_placement", place_and_resize)
        engine.push(lambda view: view.fill(7), writes=[x])
        x.view("int64").tolist()
        x.resize(2)
        assert x.tolist() == [7, 7]


def test_a_view_keeps_its_layout_if_a_collection_changes_its_source():
    """Before Python 3.12, allocating the view can start a collection."""

    def change(*_):
        if x.shape[0] != 2:
            x.shape = 2, rows
            others.extend(np.array(numpy.ones((rows, 7 + i), "int8")) for i in range(4))

    thresholds, others = gc.get_threshold(), []
    for rows in range(100, 160):  # a template makes the later plans, which no cache keeps
        x = np.array(numpy.ones((rows, 2)))
        detach = x.detach
        gc.collect(0)
        others.extend([] for _ in range(200))  # so that the next allocation passes the threshold
        gc.callbacks.append(change)
        try:
            gc.set_threshold(1)
            view = detach()
        finally:
            gc.set_threshold(*thresholds)
            gc.callbacks.remove(change)
        assert view.shape in [(rows, 2), (2, rows)]
