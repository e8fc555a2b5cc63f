"""On a GPU, a fused pass is one launch, and nothing but speed and memory shows it."""

from contextlib import contextmanager

import numpy
import pytest
from fused_expressions import ON_GPUS, SHAPE, assert_same_bits_as_sync_mode, run_together
from gpus import driver_calls
from support import DEADLINE, all_queued, failing, in_thread, run_script, until

import plait as mx
from plait import _core, autograd, engine, nd, np, profiler
from plait.engine._trace import tracing, unfinished
from plait.engine.gpu.simulator import stalled
from plait.stress.traces import unordered_conflicts

MB = 1 << 20
INVALID_VALUE = 1


def allocated(gpu):
    return _core.simulator.bytes_allocated(gpu.ordinal)


def ready_ones(shape=SHAPE, **options):
    x = nd.ones(shape, **options)
    x.wait_to_read()
    return x


@contextmanager
def queued_ones():
    """No call on them starts before the block ends. Unlike a gate, it works on a stalled GPU."""
    host = nd.ones(SHAPE, ctx=mx.cpu())
    with all_queued(host):
        yield host.as_in_context(mx.gpu())


def test_expressions_are_fused_and_keep_their_bits(gpu, rng):
    hosts = rng.normal(size=(2, *SHAPE)).astype("float32")
    fused = {name: assert_same_bits_as_sync_mode(f, hosts) for name, (f, _) in ON_GPUS.items()}
    assert fused == {name: count for name, (_, count) in ON_GPUS.items()}


def test_the_backward_pass_is_fused_too(gpu, rng):
    def gradient(x, y):
        x.attach_grad()
        with autograd.record():
            loss = np.exp(-x * x) * y
        loss.backward()
        return [x.grad]

    assert assert_same_bits_as_sync_mode(gradient, rng.normal(size=(2, *SHAPE))) > 6


def test_a_pass_is_one_launch_and_allocates_only_its_result(gpu):
    x = ready_ones(MB)
    before = allocated(gpu)
    with driver_calls() as streams:
        result, fused = run_together(lambda x: (x * 2 + 1) * (x - 3) / (x * x + 4), x)
    assert (fused, allocated(gpu) - before) == (6, 4 * MB)
    assert len(streams["cuLaunchKernel"]) == 1
    assert (result.asnumpy() == numpy.float32(-1.2)).all()


def test_a_pass_that_closes_with_a_reduction_allocates_no_large_array(gpu):
    x = np.ones(4 * MB, "float32")
    (x.mean() * 1).item()  # small arrays now have their slab
    before = allocated(gpu)
    result, fused = run_together(lambda x: np.mean((x * 5 - x) ** 2), x)
    assert (result.item(), fused, allocated(gpu) - before) == (16, 3, 0)


def test_a_long_expression_takes_several_passes(gpu):
    total, fused = run_together(lambda x: sum(x * i for i in range(40)), ready_ones())
    assert (fused, total[-1, -1].item()) == (80 - 3, sum(range(40)))


def test_temporaries_that_a_later_task_had_allocated_are_freed(gpu):
    at_first = allocated(gpu)
    x = ready_ones(MB)
    with all_queued(x):
        result = nd.where(x.astype("int32"), x * 2, x) + 1  # `where` has scratch
        ready_ones(MB // 2)
    assert result[-1].item() == 3
    del x, result
    nd.waitall()
    mx.gpu().empty_cache()
    assert allocated(gpu) == at_first


def test_each_gpu_and_the_cpu_have_their_own_passes(gpu):
    arrays = [ready_ones(ctx=ctx) for ctx in (mx.gpu(0), mx.gpu(1), mx.cpu())]
    before = engine.stats()["fused"]
    with all_queued(arrays[0]), all_queued(arrays[1]), all_queued(arrays[2]):
        results = [x * 2 + 1 for x in arrays]
    nd.waitall()
    assert engine.stats()["fused"] - before >= 2  # the CPU may run its calls inline
    assert [each[-1, -1].item() for each in results] == [3] * 3


def test_a_pass_is_ordered_with_every_stream_that_its_members_meet(gpu):
    with stalled():
        x, y, z = (nd.full(SHAPE, i).flip(0).sort() for i in (1, 2, 3))  # on three streams
        old = z.sum()
        with queued_ones() as ones:
            z[:] = ones * x * 2 + y
        y[:] = y.sort() * 0
        new = z.sum()
    assert (old.item(), new.item()) == (3 * z.size, 4 * z.size)


def test_threads_fuse_their_own_rows_of_one_array(gpu):
    rows = nd.zeros((4, 5000))

    def count(row):
        for _ in range(50):
            row[:] = (row * 2 + 2) / 2

    for thread in [in_thread(count, row) for row in rows]:
        thread.result(DEADLINE)
    assert (rows.asnumpy() == 50).all()


def test_a_failed_input_spoils_only_what_follows_from_it(gpu):
    x = ready_ones()
    bad = x * failing(7)
    with pytest.raises(IndexError, match="gather_nd: index 7"):
        bad.wait_to_read()
    with all_queued(x):
        good = x * 2
        spoilt = good + bad
        later = good + 1
    with pytest.raises(IndexError, match="gather_nd: index 7"):
        spoilt.asnumpy()
    assert (later.asnumpy() == 3).all()


def test_a_pass_on_an_unread_check_carries_it_only_to_what_follows_from_it(gpu):
    before = engine.stats()["fused"]
    with stalled():
        bad = failing(7)
        with queued_ones() as x:
            good = x * 2
            spoilt = (good + bad) * 3
            later = good + 1
        until(lambda: engine.stats()["fused"] == before + 3)
    with pytest.raises(IndexError, match="gather_nd: index 7"):
        spoilt.asnumpy()
    assert (later.asnumpy() == 3).all()


def test_an_existing_array_never_sees_the_zeros_of_a_bad_index(gpu):
    with stalled():
        bad = failing(7)
        with queued_ones() as x:
            doubled = x * 2
            x[:] = doubled + bad
        until(lambda: "waiting" not in {task.state for task in unfinished()})
    with pytest.raises(IndexError, match="gather_nd: index 7"):
        nd.waitall()
    assert (x.asnumpy() == 1).all()


def test_on_a_full_device_only_the_task_that_has_no_room_fails(gpu):
    x = ready_ones(MB)
    _core.simulator.set_capacity(gpu.ordinal, allocated(gpu) + 5 * MB)
    with all_queued(x):
        first = x * 2
        second = first + 1
    with pytest.raises(MemoryError, match="add"):
        second.wait_to_read()
    assert first.asnumpy()[-1] == 2


def test_a_launch_that_fails_changes_no_array(gpu):
    x, y = ready_ones(), ready_ones()
    with all_queued(x, y):
        result = x * 2 + 1
        y += 1
        _core.simulator.fail("cuLaunchKernel", INVALID_VALUE)
    with pytest.raises(mx.PlaitError, match=r"multiply.*cuLaunchKernel failed"):
        result.wait_to_read()
    with pytest.raises(mx.PlaitError, match=r"add.*cuLaunchKernel failed"):
        nd.waitall()
    assert (y.asnumpy() == 1).all()


def test_if_a_later_launch_of_the_reduction_fails_the_rest_of_the_pass_stands(gpu):
    x = ready_ones()
    with all_queued(x):
        x += 1
        mean = (x * 2).mean()
        _core.simulator.fail("cuLaunchKernel", INVALID_VALUE, after_calls=1)
    with pytest.raises(mx.PlaitError, match=r"mean.*cuLaunchKernel failed"):
        mean.wait_to_read()
    assert (x.asnumpy() == 2).all()


def test_a_reduction_that_closes_a_pass_inherits_an_unread_check(gpu):
    before = engine.stats()["fused"]
    with stalled():
        bad = failing(7)
        with queued_ones() as x:
            mean = (x * 2 + bad).mean()
        until(lambda: engine.stats()["fused"] == before + 2)
    with pytest.raises(IndexError, match="gather_nd: index 7"):
        mean.asnumpy()


def test_a_device_fault_fails_the_results_of_members(gpu):
    before = engine.stats()["fused"]
    with stalled():
        for stream in gpu.native.compute_streams:
            _core.simulator.crash(stream)
        with queued_ones() as x:
            result = x * 2 + 1
        until(lambda: engine.stats()["fused"] > before)
    for wait in nd.waitall, result.wait_to_read:
        with pytest.raises(mx.PlaitError, match="has failed"):
            wait()


def test_a_held_task_is_launched_although_nobody_waits(gpu):
    x = ready_ones()
    for _ in range(20):
        x += 1
        until(lambda: engine.stats()["pending"] == 0)


@pytest.mark.not_under_tsan(reason="it cannot follow a fork with threads")
def test_a_child_is_not_held_up_by_its_parents_passes_and_exit_finishes_them():
    run_script(
        """
        import signal, warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        x = nd.zeros(5000, ctx=mx.gpu())
        for _ in range(10):
            x = (x * 2 + 2) / 2
            if (pid := os.fork()) == 0:
                signal.alarm(DEADLINE)
                mx._core.drain()
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        assert x[-1].item() == 10
        x * 2 + 1
        """,
        PLAIT_SIMULATE_GPUS="1",
    )


def test_the_trace_and_the_profile_say_what_was_fused(gpu):
    x = ready_ones()
    with profiler.profile() as profile, tracing() as trace, all_queued(x):
        nd.tanh(x * 2) + 1
    _, leader, *members = tasks = trace.tasks()
    assert [task.fused_into for task in members] == [leader.number] * 2
    assert list(unordered_conflicts(tasks)) == []
    summary = profile.summary()
    assert [times.calls for times in summary.fused.values()] == [3]
    assert "Fused at" in str(summary)
