"""A task that finds its GPU full fails only if it would have when run in order."""

import gc
import threading

import pytest
from support import DEADLINE, Gate

import plait as mx
from plait import engine, nd
from plait.engine.gpu.simulator.driver import simulator
from plait.ops.backends.gpu.transfers import Outbound

LARGE = 1 << 20


@pytest.fixture
def room_for_one(gpu):
    gpu.driver.capacity = 6 * LARGE


def test_a_full_device_waits_for_memory_that_is_about_to_be_free(gpu):
    gpu.driver.capacity = 3 << 20
    with simulator.stalled():
        for size in (1 << 19, 5 << 17, 3 << 18):  # each fits only once the last is gone
            nd.ones(size)
        total = nd.ones(1 << 19).sum()
    assert total.item() == 1 << 19
    with pytest.raises(MemoryError, match=r"simulated gpu\(0\): cannot allocate"):
        nd.ones(1 << 20).wait_to_read()
    assert nd.ones(1).item() == 1


def test_it_waits_for_memory_that_only_a_copy_holds(room_for_one):
    with simulator.stalled():
        on_host = nd.ones(LARGE).as_in_context(mx.cpu())
        second = nd.full(LARGE, 2)
    assert (on_host[0].item(), second[0].item()) == (1, 2)


def test_it_waits_for_a_copy_that_the_device_has_done_and_the_host_has_not(
    room_for_one, monkeypatch
):
    fetch, fetched, go_on = Outbound.fetch, threading.Event(), threading.Event()

    def slow_fetch(*args):
        values = yield from fetch(*args)
        fetched.set()
        assert go_on.wait(DEADLINE)
        return values

    monkeypatch.setattr(Outbound, "fetch", slow_fetch)
    with simulator.stalled():
        on_host = nd.ones(LARGE).as_in_context(mx.cpu())
    assert fetched.wait(DEADLINE)
    second = nd.full(LARGE, 2)
    go_on.set()
    assert (on_host[0].item(), second[0].item()) == (1, 2)


def test_it_waits_for_an_earlier_task_that_has_not_started_and_lets_that_go_first(room_for_one):
    on_host, first = nd.ones(1, ctx=mx.cpu()), nd.ones(LARGE)
    nd.waitall()
    with Gate(writes=[on_host]):
        total = first[:1] + on_host.as_in_context(mx.gpu(0))
        del first
        second = nd.full(LARGE, 2)
    assert (total.item(), second[0].item()) == (2, 2)


def test_it_waits_for_an_earlier_closure_and_not_for_its_callbacks(room_for_one):
    first, go_on = nd.ones(LARGE), threading.Event()
    with Gate(reads=[first]).wait_until_entered() as gate:
        gate.future.add_done_callback(lambda _: go_on.wait(DEADLINE))
        del first
        second = nd.full(LARGE, 2)
    try:
        assert second[0].item() == 2
    finally:
        go_on.set()


def test_a_skipped_closure_lets_go_before_its_callbacks(room_for_one):
    first, index, go_on = nd.ones(LARGE), nd.array([[9]]), threading.Event()
    with Gate(writes=[index]):
        future = engine.push(print, [nd.gather_nd(nd.ones(3), index)], [first])
        future.add_done_callback(lambda _: go_on.wait(DEADLINE))
        del first
        second = nd.full(LARGE, 2)
    try:
        assert second[0].item() == 2
    finally:
        go_on.set()
        with pytest.raises(IndexError):
            future.result()


def test_a_closure_that_computes_leaves_no_memory_to_the_collector(room_for_one):
    gc.disable()
    try:
        with engine.sync():
            engine.push(lambda view: view.sum(), [nd.ones(LARGE)])
        assert nd.full(LARGE, 2)[0].item() == 2
    finally:
        gc.enable()


def test_it_does_not_wait_for_work_on_the_host(room_for_one):
    with Gate(writes=[nd.ones(1, ctx=mx.cpu())]), pytest.raises(MemoryError):
        nd.ones(2 * LARGE).wait_to_read()


def test_a_loop_whose_arrays_fit_one_at_a_time_never_runs_out(room_for_one):
    with simulator.stalled():
        copies = [nd.full(LARGE, n).as_in_context(mx.cpu()) for n in range(20)]
    assert [copy[-1].item() for copy in copies] == list(range(20))
