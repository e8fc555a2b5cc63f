"""What CuPy allocates in a closure comes from our pool."""

import gc

import numpy as np
import pytest
from checks import assert_holds, raises
from support import DEADLINE, Gate, until

import plait as mx
from plait import _core, engine, nd

pytestmark = pytest.mark.cupy

MIB = 2**20


@pytest.fixture
def run(on_gpu):
    return lambda function: engine.push(function, ctx=on_gpu).result(DEADLINE)


def free_bytes():
    return mx.context.gpu_memory_info(1)[0]


def in_cupys_pool(cupy, device=1):
    with cupy.cuda.Device(device):
        return cupy.get_default_memory_pool().used_bytes()


def test_an_allocation_is_ours_and_empty_cache_gives_it_back(cupy, run, room, on_gpu):
    room(64 * MIB)
    before = in_cupys_pool(cupy)
    kept = run(lambda: cupy.empty(32 * MIB, "uint8"))
    on_gpu.empty_cache()
    assert (kept.device.id, in_cupys_pool(cupy)) == (1, before)
    assert free_bytes() <= 32 * MIB
    assert _core.wait_until_idle(DEADLINE)  # until then the closure's thread has the result too
    del kept
    on_gpu.empty_cache()
    assert free_bytes() >= 62 * MIB


def test_empty_cache_empties_cupys_own_pools_too(cupy, run, room, on_gpu):
    run(lambda: None)
    room(64 * MIB)
    with cupy.cuda.Device(1):
        cupy.empty(32 * MIB, "uint8")
        cupy.cuda.alloc_pinned_memory(MIB)
    on_gpu.empty_cache()
    assert free_bytes() == 64 * MIB
    assert cupy.get_default_pinned_memory_pool().n_free_blocks() == 0


def test_an_empty_array_needs_no_memory(cupy, run):
    assert run(lambda: cupy.zeros((0, 3)).data.ptr) == 0


def test_a_temporary_is_reused_within_its_closure(cupy, run, room):
    def churn():
        for _ in range(6):
            cupy.zeros(10 * MIB, "uint8")

    room(16 * MIB)
    run(churn)


def test_a_temporary_goes_to_another_stream_only_after_its_work():
    def add_twice(view):
        view += view * 2

    arrays = [nd.ones(256) for _ in range(6)]
    for x in arrays:
        engine.push(add_twice, writes=[x])
    sums = [x + nd.full(256, 4) for x in arrays]
    for each in sums:
        assert_holds(each, [7] * 256)


def test_a_result_that_is_dropped_while_cupy_uses_it_is_not_overwritten(cupy, run):
    result = run(lambda: cupy.ones(256, "float32"))
    with cupy.cuda.Device(1):
        doubled = result * 2
    del result
    nd.add_n(*[nd.full(256, 9) for _ in range(8)]).wait_to_read()
    assert doubled.get().tolist() == [2] * 256


def test_a_global_that_a_later_closure_uses_and_drops_is_not_overwritten(cupy, run):
    shared = [run(lambda: cupy.ones(256, "float32")) for _ in range(4)]

    def use(out):
        out += shared.pop()
        return cupy.zeros(256, "float32")

    outs = [nd.zeros(256) for _ in range(4)]
    for out in outs:
        engine.push(use, writes=[out])
    others = [nd.full(256, 9) for _ in range(8)]
    assert_holds(nd.add_n(*others, *outs), [76] * 256)


def test_on_another_stream_or_device_a_closure_gets_cupys_own_memory(cupy, run):
    def elsewhere():
        with cupy.cuda.Stream(non_blocking=True):
            on_stream = cupy.empty(128, "float32")
        with cupy.cuda.Device(0):
            return on_stream, cupy.empty(128, "float32")

    gc.collect()
    before = np.array([in_cupys_pool(cupy, i) for i in (0, 1)])
    arrays = run(elsewhere)
    assert [each.device.id for each in arrays] == [1, 0]
    assert [in_cupys_pool(cupy, i) for i in (0, 1)] == list(before + 512)


def test_an_allocation_counts_toward_the_backlog(cupy, on_gpu):
    def backlog():
        return engine.stats()["backlog_bytes"]

    def allocate():
        before = backlog()
        cupy.empty(4 * MIB, "uint8")
        return backlog() - before

    assert engine.push(allocate, ctx=on_gpu).result(DEADLINE) >= 4 * MIB


def test_on_a_full_device_an_allocation_waits_for_earlier_tasks(cupy, on_gpu, room):
    room(48 * MIB)
    large = nd.empty(32 * MIB, dtype="uint8")
    with Gate(writes=[large]).wait_until_entered():
        del large
        future = engine.push(lambda: cupy.empty(32 * MIB, "uint8").size, ctx=on_gpu)
        until(lambda: engine.stats()["waiting_threads"] > 0 or future.done())
        assert not future.done()
    assert future.result(DEADLINE) == 32 * MIB


def test_on_a_full_device_garbage_and_cupys_cache_are_freed_first(cupy, run, room):
    def allocate():
        cycle = [cupy.empty(20 * MIB, "uint8")]
        cycle.append(cycle)
        del cycle
        return cupy.empty(40 * MIB, "uint8").size

    room(48 * MIB)
    with cupy.cuda.Device(1):
        cupy.empty(20 * MIB, "uint8")
    assert run(allocate) == 40 * MIB


def test_an_allocation_that_cannot_fit_raises_in_the_closure(cupy, run, room):
    room(8 * MIB)
    with raises(MemoryError, "gpu(1)"):
        run(lambda: cupy.empty(32 * MIB, "uint8"))
    assert run(lambda: cupy.empty(MIB, "uint8").size) == MIB
