"""Programs under a limit on their address space, as `ulimit -v` sets."""

import textwrap

import pytest
from support import run_script

# Threads take address space too, so they are started before the limit is set.
PRELUDE = """
import resource
MB = 2**20
def leave_room(megabytes):
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    size -= engine.stats()["bytes_cached"]
    resource.setrlimit(resource.RLIMIT_AS, (size + megabytes * MB, resource.RLIM_INFINITY))
def ones(megabytes):
    return nd.ones(megabytes * MB // 4)
def open_when_blocked(gate):
    return in_thread(lambda: (until_a_thread_waits(), gate.open()))
ones(8).wait_to_read()
"""


def run_limited(script, **settings):
    settings = {"PLAIT_NUM_THREADS": "4", "MALLOC_ARENA_MAX": "1", **settings}
    run_script(PRELUDE + textwrap.dedent(script), **settings)


def test_blas_works_when_there_is_no_room_for_more_buffers():
    run_limited(
        """
        x = nd.ones((1024, 1024))
        stack = (nd.eye(200) * 4).broadcast_to((8, 200, 200)).copy()
        nd.dot(nd.ones((2, 2)), nd.ones((2, 2))), nd.waitall()
        leave_room(24)
        assert nd.dot(x, x)[0, 0].item() == 1024
        assert nd.linalg.potrf(stack)[7, 0, 0].item() == 2
        assert nd.linalg.inverse(stack)[7, 0, 0].item() == 0.25
        """
    )


def test_blas_is_not_loaded_until_there_is_room_for_it():
    run_limited(
        """
        x, refused = nd.ones((2, 2)), []
        for megabytes in range(8, 200, 8):
            leave_room(megabytes)
            try:
                assert nd.dot(x, x)[0, 0].item() == 2
            except MemoryError:
                refused.append(megabytes)
        assert 8 in refused and max(refused) < 128, refused
        """
    )


@pytest.mark.parametrize(
    "step",
    [
        "total += ones(32).mean()",
        # Every batch could be made before the first sum, which would then find no memory.
        "total = total + ones(32)",
        "total += nd.array(host)",
        "total += (nd.ones(total.shape, dtype='int8') ** 2).astype('float32')",
    ],
)
def test_a_loop_that_fits_in_sync_mode_fits_when_it_runs_ahead(step):
    run_limited(
        f"""
        host, total = np.ones(8 * MB, "float32"), ones(32)
        gate = Gate(writes=[total]).wait_until_entered()
        open_when_blocked(gate)
        leave_room(90)
        for _ in range(8):
            {step}
        assert total[0].item() == 9
        """
    )


@pytest.mark.parametrize("make", ["ones(32)", "nd.ones(4096, dtype='int8')[None] ** exponents"])
def test_an_operator_that_finds_no_memory_is_tried_again_after_earlier_tasks(make):
    """A callback is never throttled, so its call is queued although there is no room."""
    run_limited(
        f"""
        from concurrent.futures import Future
        exponents, results = nd.ones((8192, 1), dtype="int8"), []
        gate = Gate(reads=[ones(192)]).wait_until_entered()
        leave_room(20)
        trigger = Future()
        trigger.add_done_callback(lambda _: results.append({make}))
        trigger.set_result(None)
        until(lambda: [task[4] for task in mx._core.unfinished_tasks(9)] == ["running", "waiting"])
        gate.open()
        assert results[0].reshape(-1)[-1].item() == 1
        """
    )


def test_a_child_runs_an_operator_that_was_waiting_to_be_tried_again():
    run_limited(
        """
        import signal, warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        older, one = nd.ones(1), nd.ones(1)
        with Gate(reads=[older]).wait_until_entered():
            older += 1
            with Gate(writes=[one]).wait_until_entered():
                large = one.broadcast_to((64 * MB,))
                leave_room(64)
            # The gate is gone, and the operator has been offered, has failed, and waits again.
            states = lambda: [task[4] for task in mx._core.unfinished_tasks(9)]
            until(lambda: states() == ["running", "waiting", "waiting"])
            leave_room(1024)
            if (pid := os.fork()) == 0:
                signal.alarm(DEADLINE)
                os._exit(large[-1].item() != 1)
            assert os.waitpid(pid, 0)[1] == 0
        """
    )


@pytest.mark.parametrize(
    "make",
    [
        "nd.ones(2**44)",
        "nd.ones((2**23, 1), dtype='int8') ** nd.ones((1, 2**23), dtype='int8')",
        "nd.array(np.broadcast_to(np.float32(1), 2**44))",
    ],
)
def test_a_request_for_more_than_the_machine_has_waits_for_nothing(make):
    run_script(f"""
        with Gate() as gate:
            try:
                ({make}).wait_to_read()
            except MemoryError:
                assert not gate.future.done()
            else:
                raise AssertionError("it was allocated")
            assert nd.ones(2**23)[-1].item() == 1 and not gate.future.done()
    """)
