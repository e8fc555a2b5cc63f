"""Where work goes on a GPU, what orders it, and that the checker notices when nothing does."""

import numpy as np
import pytest
from gpus import driver_calls
from support import DEADLINE, Gate, run_script, until

import plait as mx
from plait import _core, engine, nd
from plait.engine.gpu.simulator import stalled
from plait.stress.pipeline import peaks

LAUNCH, WAIT, COPY = "cuLaunchKernel", "cuStreamWaitEvent", "cuMemcpyAsync"


@pytest.fixture
def queued(gpu):
    """How much the device has yet to do. Each stream's set-up has been done."""
    nd.array([1]).tolist()
    for stream in gpu.native.compute_streams:
        _core.simulator.touch(stream, [])
    return lambda: _core.simulator.queued(gpu.ordinal)


def test_a_chain_stays_on_its_stream_and_needs_no_event_wait(gpu):
    with stalled(), driver_calls() as streams:
        x = nd.ones(4)
        for _ in range(20):
            x = x + 1
    assert x.tolist() == [21] * 4
    assert len(streams[LAUNCH]) == 21
    assert len(set(streams[LAUNCH])) == 1
    assert not streams[WAIT]
    assert len(streams["cuEventRecord"]) <= 1  # by which the host follows the device


def test_a_fork_takes_another_stream_and_waits_once(gpu):
    with stalled(), driver_calls() as streams:
        x = nd.ones(4)
        left, right = x + 1, x * 3
        right = right + x
    launches = streams[LAUNCH]
    assert launches[0] == launches[1] != launches[2] == launches[3]
    assert streams[WAIT] == [launches[2]]
    assert (left + right).tolist() == [6] * 4


def test_writes_to_disjoint_rows_overlap(gpu):
    out = nd.zeros((4, 8))
    nd.waitall()
    with stalled(), driver_calls() as streams:
        for row in range(4):
            out[row] = row
    assert len(set(streams[LAUNCH])) == 4
    assert not streams[WAIT]
    assert out[:, 0].tolist() == [0, 1, 2, 3]


def test_a_row_is_not_held_up_by_a_task_on_another(gpu):
    out = nd.zeros((2, 8))
    with Gate(writes=[out[0]]).wait_until_entered():
        out[1] = 5
        assert out[1].tolist() == [5] * 8


def test_many_pending_rows_are_all_waited_for(gpu, rng):
    out = nd.zeros((200, 3))
    with stalled():
        for row in rng.permutation(200).tolist():
            out[row] = row
        total = out.sum()
    assert total.item() == 3 * sum(range(200))


def test_each_direction_of_copy_has_its_own_stream(gpu):
    with driver_calls() as streams:
        assert nd.array([1, 2]).tolist() == [1, 2]
    up, down = streams[COPY]
    assert up == gpu.native.import_stream
    assert len({up, down, *gpu.native.compute_streams}) == 6


@pytest.mark.parametrize("size", [4096, 4097, 2**18, 2**18 + 1, 5 * 2**20 + 3])
def test_a_copy_of_any_size_goes_through_the_same_pinned_memory(gpu, rng, size):
    pinned, values = _core.simulator.pinned_bytes(), rng.random(size, np.float32)
    with stalled():
        copies = [nd.array(values).as_in_context(mx.cpu()) for _ in range(3)]
    for copy in copies:
        np.testing.assert_array_equal(copy.asnumpy(), values)
    assert _core.simulator.pinned_bytes() == pinned


def test_more_small_copies_and_checks_than_there_are_buffers_take_turns(gpu):
    table = nd.arange(2000)
    with stalled():
        found = [nd.gather_nd(table, nd.array([[i]])) for i in range(1100)]
        found = [each.as_in_context(mx.cpu()) for each in found]
    assert [each.item() for each in found] == list(range(1100))


def test_the_host_notices_the_end_of_work_that_nobody_waits_for(queued):
    nd.ones(4) + 1
    until(lambda: engine.stats()["pending"] == 0)
    assert queued() == 0


def test_queued_operators_are_launched_while_another_thread_keeps_the_gil():
    run_script(
        """
        import ctypes
        from plait import _core
        slow, x = nd.ones((1500, 1500), mx.cpu()), nd.zeros(1, mx.gpu())
        def work():
            return nd.dot(slow, slow).max().as_in_context(mx.gpu()) + x
        work().wait_to_read()
        sys.setswitchinterval(1000)
        result = work()
        while engine.stats()["pending"]:
            ctypes.PyDLL(None).usleep(1000)  # which does not let go of the GIL
        assert result.item() == 1500
        """,
        PLAIT_SIMULATE_GPUS="1",
    )


def test_no_call_waits_for_the_device(gpu):
    with stalled():
        heat = nd.array(np.arange(100).reshape(2, 2, 5, 5))
        scores, found = peaks(heat, 3)
        heat[nd.array([0])] = found.sum()
        elsewhere = found.as_in_context(mx.gpu(1)) * 1
        on_host = elsewhere.as_in_context(mx.cpu()) + 1
        seen = engine.push(lambda view: view.get(), reads=[scores])
        with pytest.raises(TimeoutError):
            engine.wait(scores, timeout=0.01)
        assert (nd.ones(3, ctx=mx.cpu()) * 2).tolist() == [2, 2, 2]
    np.testing.assert_array_equal(on_host.asnumpy() - 1, seen.result(DEADLINE))
    assert heat[0, 0, 0, 0].item() == 726


def test_a_host_array_may_be_changed_as_soon_as_its_upload_is_called_for(gpu):
    source = nd.ones(3, ctx=mx.cpu())
    with stalled():
        copy = source.as_in_context(mx.gpu(0))
        source[:] = 5
        assert source.tolist() == [5, 5, 5]
    assert copy.tolist() == [1, 1, 1]


def test_waitall_and_sync_mode_wait_for_the_device_itself(queued):
    nd.ones(4) + 1
    nd.waitall()
    assert queued() == 0
    with engine.sync():
        nd.ones(4) + 1
        assert queued() == 0


def test_draws_match_the_cpus(gpu):
    mx.random.seed(11)
    draws = [
        nd.random.uniform(shape=301, ctx=ctx).tolist() for ctx in (mx.cpu(), mx.gpu(), mx.gpu(1))
    ]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("other", [mx.cpu(), mx.gpu(1)], ids=str)
@pytest.mark.parametrize(
    "mix", [nd.add, nd.dot, lambda a, b: nd.exp(a, out=b), lambda a, b: engine.push(max, [a, b])]
)
def test_two_devices_are_refused_by_name(gpu, mix, other):
    with pytest.raises(ValueError, match="as_in_context") as caught:
        mix(nd.ones(2), nd.ones(2, ctx=other))
    assert "gpu(0)" in str(caught.value)
    assert str(other) in str(caught.value)


def test_simulated_devices_are_counted_and_a_missing_one_is_refused(gpu):
    assert mx.context.num_gpus() == 2
    with pytest.raises(mx.PlaitError, match=r"gpu\(2\) cannot be used.*PLAIT_SIMULATE_GPUS=2"):
        nd.ones(1, ctx=mx.gpu(2))


def test_a_closure_gets_device_views_and_its_result_is_its_own(gpu):
    x, y = nd.arange(4), nd.zeros(4)
    done = engine.push(lambda a, out: gpu.library.xp.add(a, a, out=out), [x], [y], ctx=mx.gpu())
    y += 1
    assert y.tolist() == [1, 3, 5, 7]
    assert isinstance(done.result(DEADLINE), gpu.library.xp.ndarray)
    assert done.result().get().tolist() == [0, 2, 4, 6]


def test_a_var_orders_the_host_after_a_closures_work_on_the_device(gpu):
    log, x, order = engine.Var(), nd.zeros(1), []
    first = engine.push(lambda view: view.fill(1), writes=[x, log])
    engine.push(lambda: order.append(first.done()), writes=[log]).result(DEADLINE)
    assert order == [True]


def test_long_chains_of_checks_and_skips_do_not_recurse(gpu):
    table, held = nd.array([1, 0]), nd.zeros(1)
    with stalled(), Gate(writes=[held]):
        at = nd.array([[5]])
        for _ in range(1500):
            at = nd.gather_nd(table, at).reshape(1, 1)
            held += 1
    with pytest.raises(IndexError, match="index 5"):
        at.asnumpy()
    assert held.item() == 1500


def test_a_submitter_is_slowed_while_the_device_lags():
    run_script(
        """
        from plait.engine.gpu.simulator import stalled
        def produce():
            for _ in range(100):
                x = nd.arange(1 << 18, ctx=mx.gpu())  # it is never fused
        nd.ones(1, ctx=mx.gpu()).wait_to_read()
        with stalled():
            producer = in_thread(produce)
            until_a_thread_waits()
            assert 4 <= engine.stats()["pending"] <= 9
        producer.result(DEADLINE)
        """,
        PLAIT_SIMULATE_GPUS="1",
        PLAIT_BACKLOG_MB="8",
    )


def test_the_checker_notices_one_missing_event_wait(gpu):
    with stalled():
        left, right = nd.ones(4), nd.ones(4)
        _core.simulator.ignore(WAIT)
        left + right
    # The race shows when its second access runs, and without the wait that may be after the add.
    with pytest.raises(mx.PlaitError, match=r"race.*add"):
        nd.waitall()
