"""Index checks that are still pending, device faults, and the process's own accidents."""

from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from gpus import driver_calls, simulated_gpus
from support import DEADLINE, failing, in_thread, run_script, until

import plait as mx
from plait import _core, engine, nd
from plait.engine.gpu.simulator import stalled


def test_new_arrays_are_launched_on_an_unread_check_and_carry_it(gpu):
    with stalled():
        bad = failing()
        with driver_calls() as streams:
            derived = bad * 2 + nd.gather_nd(nd.ones(2), nd.zeros((1, 1)))
        assert len(streams["cuLaunchKernel"]) == 5
        derived = derived.as_in_context(mx.gpu(1))
    for _ in range(2):
        with pytest.raises(IndexError, match="index 9 is out of range for axis 0 of size 3"):
            derived.wait_to_read()


def test_existing_arrays_closures_and_the_host_never_see_the_zeros(gpu):
    weights, on_host, seen = nd.ones(1), nd.ones(1, ctx=mx.cpu()), []
    with stalled():
        bad = failing()
        weights[:] = bad
        bad.copyto(on_host)
        closure = engine.push(seen.append, reads=[bad])
    assert isinstance(closure.exception(DEADLINE), IndexError)
    assert (weights.item(), on_host.item(), seen) == (1, 1, [])


def test_a_bad_index_that_only_echoes_an_earlier_one_is_reported_as_its_cause(gpu):
    with stalled():
        echo = nd.gather_nd(nd.ones(3), (failing(7) + 50).reshape(1, 1))
    with pytest.raises(IndexError, match="index 7"):
        echo.asnumpy()
    nd.waitall()


@pytest.mark.parametrize("index", [float("nan"), float("inf"), -1e30, 3.5, -4, 500_000])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_bad_index_is_worded_as_on_the_cpu(gpu, index, dtype):
    messages = set()
    for ctx in (mx.cpu(), mx.gpu()):
        with ctx, pytest.raises(IndexError) as caught:
            nd.gather_nd(
                nd.ones((2, 3)), nd.array([[0, 1, 1], [0, index, 9]], dtype=dtype)
            ).asnumpy()
        messages.add(str(caught.value))
    assert len(messages) == 1


def crash(device):
    """Puts a kernel on the first stream that makes an illegal access when its turn comes."""
    _core.simulator.crash(device.native.compute_streams[0])


def test_a_fault_fails_all_of_its_devices_work_and_nothing_else(gpu):
    finished = nd.ones(2)
    healthy = nd.ones(2, ctx=mx.gpu(1))
    nd.waitall()
    with stalled():
        crash(gpu)
        pending = [nd.ones(2) + finished for _ in range(8)]
        total = nd.concat(*pending, dim=0)
        derived = [total.as_in_context(mx.gpu(1)) + 1, total.as_in_context(mx.cpu()) + 1]
        checked = nd.gather_nd(total, nd.zeros((1, 2)))
        total += checked.sum()
        closure = engine.push(len, reads=[total])
    advice = r"simulated gpu\(0\) has failed.*PLAIT_ENGINE=sync"
    with pytest.raises(mx.PlaitError, match=advice):
        nd.waitall()
    for array in (*pending, *derived, total, checked, finished, nd.ones(1)):
        with pytest.raises(mx.PlaitError, match=advice):
            array.wait_to_read()
    with pytest.raises(mx.PlaitError, match=advice):
        closure.result(DEADLINE)
    assert (healthy + 1).tolist() == (nd.ones(2, ctx=mx.cpu()) + 1).tolist() == [2, 2]
    nd.waitall()


def test_in_sync_mode_a_fault_is_raised_by_the_call(gpu):
    crash(gpu)
    with engine.sync(), pytest.raises(mx.PlaitError, match=r"ones: simulated gpu\(0\) has failed"):
        nd.ones(2)


def test_a_fault_under_a_closure_fails_its_future(gpu):
    x = nd.ones(2)
    x.wait_to_read()
    with pytest.raises(mx.PlaitError, match="has failed"):
        engine.push(lambda _: crash(gpu), writes=[x]).result(DEADLINE)


@pytest.mark.not_under_tsan(reason="it cannot follow a fork with threads")
def test_a_forked_child_is_refused_the_gpu_and_keeps_the_cpu():
    run_script(
        """
        import warnings, pytest
        from plait.engine.gpu.simulator import stalled
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        x = nd.ones(2, ctx=mx.gpu())
        with stalled():
            y = x + 1
            fetched = y.as_in_context(mx.cpu())
            if (pid := os.fork()) == 0:
                assert mx.context.num_gpus() == 0
                uses = [lambda: nd.ones(2, ctx=mx.gpu()), lambda: x + 1, y.wait_to_read, y.asnumpy]
                for use in (*uses, fetched.asnumpy):
                    with pytest.raises(mx.PlaitError, match="forked"):
                        use()
                assert nd.ones(1 << 20).sum().item() == 1 << 20
                nd.waitall()
                os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
        assert fetched.tolist() == [2, 2]
        """,
        PLAIT_SIMULATE_GPUS="1",
    )


def test_ctrl_c_at_arbitrary_moments_spoils_no_launch():
    run_script(
        """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.setswitchinterval(1e-5)
        x, armed = nd.zeros(8, ctx=mx.gpu()), threading.Semaphore(0)
        def interrupt():
            for round in range(150):
                armed.acquire()
                time.sleep(2e-5 * (round % 30))
                os.kill(os.getpid(), signal.SIGINT)
        in_thread(interrupt)
        ((x + 1) - x).copyto(x * 1).wait_to_read()
        for round in range(150):
            try:
                armed.release()
                while True:
                    ((x + 1) - x).copyto(x)
            except KeyboardInterrupt:
                pass
        nd.waitall()
        assert x.tolist() == [1] * 8
        """,
        PLAIT_SIMULATE_GPUS="1",
    )


def test_a_loop_that_keeps_failing_holds_on_to_nothing():
    run_script(
        """
        with mx.gpu():
            weights, data, index = nd.ones(1), nd.ones(3), nd.array([[9]])
        weights.wait_to_read()
        free = mx.context.gpu_memory_info()[0]
        for _ in range(5000):
            weights.__iadd__(nd.gather_nd(data, index))
        mx._core.drain()
        assert engine.stats()["backlog_bytes"] == 0
        assert mx.context.gpu_memory_info()[0] == free
        os._exit(0)
        """,
        PLAIT_SIMULATE_GPUS="1",
        PLAIT_BACKLOG_MB="1",
    )


def test_a_fault_of_the_sender_does_not_break_the_receiver(gpu):
    x, healthy = nd.ones(2), nd.ones(2, ctx=mx.gpu(1))
    nd.waitall()
    crash(gpu)
    with pytest.raises(mx.PlaitError, match=r"simulated gpu\(0\) has failed"):
        (x + 1).as_in_context(mx.gpu(1)).asnumpy()
    assert healthy.tolist() == [1, 1]


def test_a_launch_that_finds_no_memory_for_the_driver_gets_the_pools(gpu):
    x = nd.ones(2)
    nd.ones(1 << 20).wait_to_read()
    free = mx.context.gpu_memory_info()[0]
    _core.simulator.fail("cuLaunchKernel", 2)
    x += 1
    assert x.tolist() == [2, 2]
    assert mx.context.gpu_memory_info()[0] == free + (4 << 20)


def test_a_refused_launch_fails_one_task_and_leaves_its_array_intact(gpu):
    x = nd.ones(2)
    _core.simulator.fail("cuLaunchKernel", 701)
    x += 1
    with pytest.raises(mx.PlaitError, match=r"cuLaunchKernel failed.*CUDA error 701"):
        nd.waitall()
    assert (x + 1).tolist() == [2, 2]


@pytest.mark.parametrize("status", [1, 2, 700])
@pytest.mark.parametrize(
    "function",
    [
        "cuLaunchKernel",
        "cuMemcpyAsync",
        "cuMemAlloc_v2",
        "cuEventRecord",
        "cuStreamWaitEvent",
        "cuEventQuery",
    ],
)
def test_any_failed_call_gives_an_error_or_the_right_answer(rng, function, status):
    values = np.arange(300_000, dtype=np.float32)
    for calls_before in [0, *rng.choice(range(1, 12), 2, replace=False).tolist()]:
        with simulated_gpus(), mx.gpu(0):
            for number in range(2):
                nd.empty(0, ctx=mx.gpu(number)).wait_to_read()
            _core.simulator.fail(function, status, calls_before)
            try:
                x = nd.array(values)
                picked = nd.gather_nd(x * 2, nd.array([[3, 5]])) + (x + 1)[:2]
                x[:2] = picked
                found = x.as_in_context(mx.gpu(1)).asnumpy()
            except mx.PlaitError as error:
                found = error
            finally:
                _core.drain()
                _core.simulator.cancel_failures()
                with suppress(mx.PlaitError):
                    nd.waitall()
        if isinstance(found, Exception):
            assert f"CUDA error {status}" in str(found)
        else:
            assert found[:2].tolist() == [7, 12]
            np.testing.assert_array_equal(found[2:], values[2:])


@pytest.mark.parametrize("fails", [False, True])
def test_a_returned_future_covers_the_work_put_on_the_stream_meanwhile(gpu, fails):
    inner = Future()
    outer = engine.push(lambda _: inner, writes=[nd.zeros(2)])
    until(lambda: inner._done_callbacks)
    with stalled():
        for _ in gpu.native.compute_streams:  # independent operators take the streams in turn
            nd.zeros(2)
        in_thread(inner.cancel if fails else partial(inner.set_result, None)).result(DEADLINE)
        assert not outer.done()
    assert (outer.exception(DEADLINE) is not None) == fails
