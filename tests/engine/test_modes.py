"""Sync mode, the settings, and P5: the same bits in every mode."""

import threading

import pytest
from support import DEADLINE, Gate, failing, in_thread, run_python, run_script, until_a_thread_waits

import plait as mx
from plait import _core, engine, nd
from plait.engine._settings import read_settings, usable_cores


def test_in_sync_mode_each_call_finishes_before_it_returns():
    with engine.sync():
        nd.ones(1 << 22) * 2
        assert engine.stats()["pending"] == 0
        future = engine.push(threading.get_ident)
        assert future.result(0) == threading.get_ident()


def test_in_sync_mode_the_call_itself_raises(either_path):
    weights = nd.ones(2)
    with engine.sync():
        with pytest.raises(IndexError, match="index 9"):
            failing()
        with pytest.raises(IndexError, match="index 5"):
            weights[nd.array([0, 5])] = 3
        with pytest.raises(ZeroDivisionError):
            engine.push(lambda: 1 / 0)
    assert weights.tolist() == [1, 1]


def test_a_sync_call_raises_the_failure_of_an_earlier_input():
    bad = failing()
    with engine.sync(), pytest.raises(IndexError):
        bad + 1


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: x + x, [6, 6]),
        (lambda x: x**2, [9, 9]),
        (lambda x: engine.push(lambda view: view.tolist(), [x]), [3, 3]),
    ],
)
def test_a_sync_call_waits_for_earlier_work(call, expected):
    x = nd.ones(2, dtype="int32")

    def in_sync_mode():
        with engine.sync():
            outcome = call(x)
        # With no time allowed, these raise unless the call's task has finished.
        if isinstance(outcome, nd.NDArray):
            engine.wait(outcome, timeout=0)
            return outcome.tolist()
        return outcome.result(timeout=0)

    with Gate(writes=[x]):
        x += 2
        caller = in_thread(in_sync_mode)
        until_a_thread_waits()
        assert not caller.done()
    assert caller.result(DEADLINE) == expected


def test_a_host_closure_has_finished_before_a_sync_call_that_follows_it():
    x = nd.ones(2)

    def in_sync_mode():
        with engine.sync():
            x + x
        return gate.future.done(), engine.stats()["pending"]

    with Gate(writes=[x]) as gate:
        caller = in_thread(in_sync_mode)
        until_a_thread_waits()
    assert caller.result(DEADLINE) == (True, 0)


def test_sync_blocks_nest_and_belong_to_one_thread():
    with engine.sync():
        with engine.sync():
            pass
        with pytest.raises(IndexError):
            failing()
        elsewhere = in_thread(failing).result(DEADLINE)
    afterwards = failing()
    for late in (elsewhere, afterwards):
        with pytest.raises(IndexError):
            late.asnumpy()


@pytest.mark.parametrize(
    "setting", [{"PLAIT_ENGINE": "sync"}, {"MXNET_ENGINE_TYPE": "NaiveEngine"}]
)
def test_sync_mode_from_the_environment(setting):
    result = run_script("print(in_thread(failing).exception(DEADLINE))", **setting)
    assert result.stdout.startswith("gather_nd: index 9")


def test_defaults_and_precedence():
    assert read_settings({})[:6] == (False, usable_cores(), 2**28, 0, _core.Checks.none, False)
    assert not read_settings({"PLAIT_ENGINE": "threaded", "MXNET_ENGINE_TYPE": "NaiveEngine"}).sync
    assert read_settings({"PLAIT_NUM_THREADS": " 7", "PLAIT_BACKLOG_MB": "2"})[1:3] == (7, 2**21)


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("PLAIT_ENGINE", "naive", "'threaded' or 'sync'"),
        ("PLAIT_NUM_THREADS", "0", "from 1 to 1024"),
        ("PLAIT_NUM_THREADS", "two", "from 1 to 1024"),
        ("PLAIT_SIMULATE_GPUS", "yes", "from 0 to 64"),
        ("PLAIT_CUDA_DEBUG", "yes", "from 0 to 1"),
        ("PLAIT_BACKLOG_MB", "-5", "whole number from 1"),
        ("PLAIT_BACKLOG_MB", "1e99", "whole number from 1"),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value, allowed):
    with pytest.raises(mx.PlaitError, match=f"{name} must be.*{allowed}.*'{value}'"):
        read_settings({name: value})


def test_a_bad_setting_stops_the_import():
    assert "PLAIT_ENGINE" in run_python("-c", "import plait", status=1, PLAIT_ENGINE="x").stderr


def test_a_cpu_quota_limits_the_default_thread_count(tmp_path):
    quota = tmp_path / "cpu.max"
    unlimited = usable_cores(quota)
    quota.write_text("max 100000\n")
    assert usable_cores(quota) == unlimited
    quota.write_text("50000 100000\n")
    assert usable_cores(quota) == 1


DIGEST = """
    import hashlib
    digest = hashlib.sha256()
    mx.random.seed(5)
    for rows, columns in [(3, 7), (701, 1031)]:
        for dtype in ("float16", "float32", "float64"):
            x = nd.random.normal(shape=(rows, columns), dtype=dtype)
            y = nd.tanh(x * nd.random.uniform(shape=(rows, 1), dtype=dtype)) + nd.exp(x)
            picks = nd.random.randint(0, rows, (1, rows))
            results = [y, y.sum(), y.sum(0), y.sum(1), nd.dot(x, y, transpose_b=True)]
            results += [nd.dot(x[0], y[1]), nd.scatter_nd(y, picks, y.shape)]
            results += nd.topk(nd.floor(y), axis=None, k=20, ret_typ="both")
            for result in results:
                digest.update(result.asnumpy().tobytes())
    print(digest.hexdigest())
"""


def test_results_have_the_same_bits_in_every_mode_and_thread_count():
    runs = [
        run_script(DIGEST, PLAIT_ENGINE="sync", PLAIT_NUM_THREADS="1"),
        run_script(DIGEST, PLAIT_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2"),
        run_script(DIGEST, PLAIT_NUM_THREADS="7", PLAIT_BACKLOG_MB="1"),
        run_script("    mx._core.swap_inline_limit(float('inf'))" + DIGEST),
    ]
    assert len({run.stdout for run in runs}) == 1


def test_draws_follow_the_order_of_calls_not_of_execution():
    def draws(hold_first):
        mx.random.seed(3)
        first = nd.zeros(4)
        with Gate(writes=[first] if hold_first else []):
            nd.random.uniform(out=first)
            second = nd.random.uniform(shape=4).tolist()
        return first.tolist(), second

    assert draws(hold_first=True) == draws(hold_first=False)


def test_our_blas_is_private_and_starts_no_threads():
    run_script(
        """
        import ctypes
        threads = len(os.listdir("/proc/self/task"))
        assert nd.dot(nd.ones((2, 2)), nd.ones((2, 2))).sum().item() == 8
        assert len(os.listdir("/proc/self/task")) == threads
        assert not hasattr(ctypes.CDLL(None), "scipy_cblas_sgemm")
        ctypes.pythonapi.getenv.restype = ctypes.c_char_p
        assert ctypes.pythonapi.getenv(b"OPENBLAS_NUM_THREADS") == b"2"
        """,
        OPENBLAS_NUM_THREADS="2",
    )
