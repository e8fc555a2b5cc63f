"""A task that finds its GPU full fails only if it would have when run in order."""

import gc
import threading
import weakref
from contextlib import nullcontext, suppress

import pytest
from support import DEADLINE, Gate, until

import plait as mx
from plait import _core, engine, nd
from plait.engine.gpu.simulator import stalled

LARGE = 1 << 20


@pytest.fixture
def leave_room(gpu):
    """Sets the room for large arrays. The smallest have a slab, which this keeps."""
    keeps_the_slab = nd.ones(1)
    keeps_the_slab.wait_to_read()
    taken = _core.simulator.bytes_allocated(gpu.ordinal)
    yield lambda size: _core.simulator.set_capacity(gpu.ordinal, taken + size)
    del keeps_the_slab


@pytest.fixture
def room_for_one(leave_room):
    leave_room(6 * LARGE)


def test_a_full_device_waits_for_memory_that_is_about_to_be_free(leave_room):
    leave_room(3 << 20)
    with stalled():
        for size in (1 << 19, 5 << 17, 3 << 18):  # each fits only once the last is gone
            nd.ones(size)
        total = nd.ones(1 << 19).sum()
    assert total.item() == 1 << 19
    with pytest.raises(MemoryError, match=r"simulated gpu\(0\): cannot allocate"):
        nd.ones(1 << 20).wait_to_read()
    assert nd.ones(1).item() == 1


def test_it_waits_for_memory_that_only_a_copy_holds(room_for_one):
    with stalled():
        on_host = nd.ones(LARGE).as_in_context(mx.cpu())
        second = nd.full(LARGE, 2)
    assert (on_host[0].item(), second[0].item()) == (1, 2)


def test_a_later_task_cannot_take_the_memory_of_an_earlier_one_that_is_held_up(room_for_one):
    on_host = nd.ones(1, ctx=mx.cpu())
    with Gate(writes=[on_host]):
        total = nd.repeat(on_host.as_in_context(mx.gpu(0)), LARGE).sum()
        later = nd.full(LARGE, 2)
    assert (total.item(), later[0].item()) == (LARGE, 2)


def test_of_two_that_do_not_both_fit_the_later_fails_whichever_is_ready_first(room_for_one):
    on_host = nd.ones(1, ctx=mx.cpu())
    with Gate(writes=[on_host]):
        first = nd.repeat(on_host.as_in_context(mx.gpu(0)), LARGE)
        second = nd.full(LARGE, 2)
    assert first[-1].item() == 1
    with pytest.raises(MemoryError):
        second.wait_to_read()


def test_an_array_that_got_no_memory_can_be_overwritten_once_there_is_some(room_for_one):
    first, second = nd.ones(LARGE), nd.ones(LARGE)
    with pytest.raises(MemoryError):
        (second + 1).wait_to_read()
    del first
    second[:] = 3
    assert second[-1].item() == 3


@pytest.mark.parametrize("case", range(8))
def test_random_programs_fail_no_sooner_than_in_sync_mode(leave_room, rng, case):
    steps = rng.integers(0, 4, (8, 30, 3))[case].tolist()
    leave_room(11 * LARGE)

    def run(held_up):
        arrays, reads = {}, []
        for slot, size, is_late in steps:
            arrays.pop(slot, None)
            seed = held_up.as_in_context(mx.gpu()) if is_late else nd.ones(1)
            try:
                arrays[slot] = nd.repeat(seed, (size + 1) * LARGE // 4)
                reads.append(arrays[slot][:1].copy())
            except MemoryError:
                reads.append(None)
        return reads

    def succeeded(read):
        try:
            return read is not None and read.item() == 1
        except MemoryError:
            return False

    held_up = nd.ones(1, ctx=mx.cpu())
    with engine.sync():
        expected = [*map(succeeded, run(held_up))]
    with Gate(writes=[held_up]):
        reads = run(held_up)
    found = [*map(succeeded, reads)]
    assert all(found[: [*expected, False].index(False)])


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


@pytest.mark.parametrize("mode", [nullcontext, engine.sync])
@pytest.mark.parametrize("by_future", [False, True])
def test_nor_does_one_that_raises(gpu, mode, by_future):
    def fail(view):
        views.append(weakref.ref(view))
        raise ZeroDivisionError

    views = []
    gc.disable()
    try:
        with mode(), suppress(ZeroDivisionError):
            if by_future:
                engine.push(fail, [nd.ones(2)]).result()
            else:
                engine.push(fail, [nd.ones(2)])
                nd.waitall()
        # The closure's thread may still be on its way out. Any call lets go of what the core kept.
        until(lambda: nd.waitall() or views[0]() is None)
    finally:
        gc.enable()


def test_it_does_not_wait_for_work_on_the_host(room_for_one):
    with Gate(writes=[nd.ones(1, ctx=mx.cpu())]), pytest.raises(MemoryError):
        nd.ones(2 * LARGE).wait_to_read()


def test_a_loop_whose_arrays_fit_one_at_a_time_never_runs_out(room_for_one):
    with stalled():
        copies = [nd.full(LARGE, n).as_in_context(mx.cpu()) for n in range(20)]
    assert [copy[-1].item() for copy in copies] == list(range(20))
