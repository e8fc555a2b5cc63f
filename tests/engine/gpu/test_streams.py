"""Where work goes on a GPU, what orders it, and that the checker notices when nothing does."""

import numpy as np
import pytest
from support import DEADLINE, Gate, run_script

import plait as mx
from plait import engine, nd
from plait.engine.gpu import blocks, streams
from plait.engine.gpu.simulator.driver import SimulatedDriver, simulator
from plait.engine.gpu.simulator.race_checker import RaceError
from plait.stress.pipeline import peaks


def spy(monkeypatch, driver, method):
    """The stream of each call of a driver's method."""
    seen, original = [], getattr(driver, method)

    def record(stream, *args):
        seen.append(stream)
        return original(stream, *args)

    monkeypatch.setattr(driver, method, record)
    return seen


def test_a_chain_stays_on_its_stream_and_needs_no_event_wait(gpu, monkeypatch):
    launches, waits = (spy(monkeypatch, gpu.driver, name) for name in ("launch", "wait"))
    with simulator.stalled():
        x = nd.ones(4)
        for _ in range(20):
            x = x + 1
    assert x.tolist() == [21] * 4
    assert len(set(launches)) == 1
    assert set(waits) <= {gpu.copy_out.handle}


def test_a_fork_takes_another_stream_and_waits_once(gpu, monkeypatch):
    launches, waits = (spy(monkeypatch, gpu.driver, name) for name in ("launch", "wait"))
    with simulator.stalled():
        x = nd.ones(4)
        left, right = x + 1, x * 3
        right = right + x
        assert launches[0] is launches[1] is not launches[2] is launches[3]
        assert waits == [launches[2]]
    assert (left + right).tolist() == [6] * 4


def test_each_direction_of_copy_has_its_own_stream(gpu, monkeypatch):
    up, down = (spy(monkeypatch, gpu.driver, name) for name in ("upload", "download"))
    assert nd.array([1, 2]).tolist() == [1, 2]
    assert (up, down) == ([gpu.copy_in.handle], [gpu.copy_out.handle])


def test_no_call_waits_for_the_device(gpu):
    with simulator.stalled():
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
    with simulator.stalled():
        copy = source.as_in_context(mx.gpu(0))
        source[:] = 5
        assert source.tolist() == [5, 5, 5]
    assert copy.tolist() == [1, 1, 1]


def test_waitall_and_sync_mode_wait_for_the_device_itself(gpu):
    nd.ones(4) + 1
    nd.waitall()
    assert not any(stream.queue for stream in simulator.streams if stream.driver is gpu.driver)
    with engine.sync():
        nd.ones(4) + 1
        assert not any(stream.queue for stream in simulator.streams if stream.driver is gpu.driver)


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
    done = engine.push(lambda a, out: gpu.driver.xp.add(a, a, out=out), [x], [y], ctx=mx.gpu())
    y += 1
    assert y.tolist() == [1, 3, 5, 7]
    assert isinstance(done.result(DEADLINE), gpu.driver.xp.ndarray)
    assert done.result().get().tolist() == [0, 2, 4, 6]


def test_a_var_orders_the_host_after_a_closures_work_on_the_device(gpu):
    log, x, order = engine.Var(), nd.zeros(1), []
    first = engine.push(lambda view: view.fill(1), writes=[x, log])
    engine.push(lambda: order.append(first.done()), writes=[log]).result(DEADLINE)
    assert order == [True]


def test_long_chains_of_checks_and_skips_do_not_recurse(gpu):
    table, held = nd.array([1, 0]), nd.zeros(1)
    with simulator.stalled(), Gate(writes=[held]):
        at = nd.array([[5]])
        for _ in range(1500):
            at = nd.gather_nd(table, at).reshape(1, 1)
            held += 1
    with pytest.raises(IndexError, match="index 5"):
        at.asnumpy()
    assert held.item() == 1500


def test_memory_is_reused_while_the_device_lags(gpu):
    with simulator.stalled():
        x = nd.zeros(1 << 16)
        for _ in range(200):
            x = x + 1
        assert gpu.driver.bytes_allocated <= 3 << 18
    assert x[-1].item() == 200


def test_fresh_and_reused_memory_is_poisoned(gpu):
    assert np.isnan(nd.empty(4).asnumpy()).all()
    nd.ones(4).wait_to_read()
    assert all(np.isnan(nd.empty(4).asnumpy()).all() for _ in range(4))


def test_a_submitter_is_slowed_while_the_device_lags():
    run_script(
        """
        from plait.engine.gpu.simulator.driver import simulator
        def produce():
            for _ in range(100):
                x = nd.ones(1 << 18, ctx=mx.gpu())
        nd.ones(1, ctx=mx.gpu()).wait_to_read()
        with simulator.stalled():
            producer = in_thread(produce)
            until_a_thread_waits()
            assert 4 <= engine.stats()["pending"] <= 9
        producer.result(DEADLINE)
        """,
        PLAIT_SIMULATE_GPUS="1",
        PLAIT_BACKLOG_MB="8",
    )


def test_the_checker_notices_one_missing_event_wait(gpu, monkeypatch):
    with simulator.stalled():
        left, right = nd.ones(4), nd.ones(4)
        with monkeypatch.context() as patch:
            patch.setattr(gpu.driver, "wait", lambda stream, event: None)
            total = left + right
    with pytest.raises(mx.PlaitError, match=r"add: .*race on buffer.*the read.*after the write"):
        total.asnumpy()


def test_the_checker_notices_one_block_reused_early(gpu, monkeypatch):
    def remembered(buffer, size, make=streams.Allocation):
        made.append(make(buffer, size))
        return made[-1]

    made = []
    monkeypatch.setattr(blocks, "Allocation", remembered)
    with simulator.stalled():
        nd.ones(4)
        made[0].write = None
        second = nd.ones(4)
    with pytest.raises(mx.PlaitError, match=r"race on buffer.*the reuse.*after the write"):
        second.asnumpy()


def test_the_checker_notices_a_buffer_freed_early_or_used_afterwards():
    driver = SimulatedDriver("a test device")
    stream, buffer = driver.new_stream(), driver.allocate(8)
    driver.launch(stream, int, [], [buffer])
    with pytest.raises(RaceError, match="nothing orders freeing it after the write"):
        driver.free(buffer)
    driver.synchronize(driver.record(stream))
    driver.free(buffer)
    with pytest.raises(RaceError, match="use after free"):
        driver.launch(stream, int, [buffer], [])


def test_simulated_streams_run_late_and_out_of_order():
    driver, order = SimulatedDriver("a test device"), []
    lanes = [driver.new_stream() for _ in range(2)]
    with simulator.stalled():
        for number in range(40):
            driver.launch(lanes[number % 2], lambda number=number: order.append(number), [], [])
        assert order == []
    for lane in lanes:
        driver.synchronize(driver.record(lane))
    assert order != sorted(order)
    assert [number for number in order if number % 2] == list(range(1, 40, 2))


def test_the_stress_suite_passes_on_two_simulated_devices():
    result = run_script(
        """
        from plait.__main__ import main
        sys.exit(main(["stress", "--device", "gpu", "--seconds", "1"]))
        """,
        PLAIT_SIMULATE_GPUS="2",
    )
    assert "on simulated gpu(0), gpu(1)" in result.stdout


def test_the_stress_suite_does_not_fall_back_to_the_cpu():
    result = run_script(
        """
        from plait.__main__ import main
        sys.exit(main(["stress", "--device", "gpu"]))
        """,
        status=1,
        CUDA_VISIBLE_DEVICES="",
    )
    assert result.stdout.startswith("gpu(0) cannot be used")
