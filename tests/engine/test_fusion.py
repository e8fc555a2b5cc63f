"""Consecutive element-wise tasks run as one pass, and nothing but speed and memory shows it."""

import json

import numpy
import pytest
from fused_expressions import EXPRESSIONS, SHAPE, assert_same_bits_as_sync_mode, run_together
from support import DEADLINE, Gate, all_queued, failing, in_thread, run_script, until

from plait import _core, autograd, engine, nd, np, profiler
from plait.engine._trace import tracing
from plait.stress.traces import unordered_conflicts


@pytest.fixture(autouse=True)
def nothing_inline():
    previous = _core.swap_inline_limit(-1)
    yield
    _core.swap_inline_limit(previous)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_is_fused_and_keeps_its_bits(name, dtype, rng):
    function, fused = EXPRESSIONS[name]
    assert (
        assert_same_bits_as_sync_mode(function, rng.normal(size=(2, *SHAPE)).astype(dtype)) == fused
    )


@pytest.mark.parametrize("shape", [(700_001,), (3, 150_001), (5000, 70), (40, 300, 65)])
def test_a_closing_reduction_keeps_its_tree_over_every_axis(shape, rng):
    hosts = rng.normal(size=(2, *shape)).astype("float32")
    for axis in (None, *range(len(shape))):
        assert assert_same_bits_as_sync_mode(lambda x, y, a=axis: [(x * y).sum(a)], hosts) == 1


UFUNCS = {
    name: getattr(numpy, name).nin
    for name in np.__all__
    if isinstance(getattr(numpy, name, None), numpy.ufunc) and not getattr(numpy, name).signature
}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64", "bool"])
def test_no_function_depends_on_the_position_of_an_element(dtype, rng, instruction_set):
    """The view makes the pass go row by row, where each function alone takes its arrays whole."""
    special = [0.0, -0.0, 1, -1, 2, numpy.inf, -numpy.inf, numpy.nan, -numpy.nan, 1e-40, 1e30]
    shape = (2, 67, 101)
    values = numpy.where(
        rng.random(shape) < 0.5, rng.choice(special, shape), rng.normal(0, 3, shape)
    )
    with numpy.errstate(all="ignore"):
        x, y = map(np.array, values.astype(dtype))
    padded = np.zeros((67, 104), dtype)
    different, fused = [], 0
    for name, count in UFUNCS.items():
        function = getattr(np, name)
        try:
            with engine.sync():
                expected = function(*(x, y)[:count])
        except (TypeError, ValueError):  # it does not take this dtype, or negative exponents
            continue
        (_, result), joined = run_together(
            lambda x, y, rows, f=function, n=count: (rows[:, :101].copy(), f(*(x, y)[:n])),
            x,
            y,
            padded,
        )
        fused += joined > 0
        pairs = (
            zip(result, expected, strict=True) if type(result) is tuple else [(result, expected)]
        )
        different += [name for a, b in pairs if a.asnumpy().tobytes() != b.asnumpy().tobytes()]
    assert different == []
    assert fused > 15


def test_a_long_expression_takes_few_passes_although_its_terms_are_all_ready():
    run_script(
        """
        from support import all_queued
        x = nd.ones(100_000)
        x.wait_to_read()
        with all_queued(x):
            total = sum(x * i for i in range(150))
        nd.waitall()
        assert (engine.stats()["fused"], total[-1].item()) == (300 - 3, sum(range(150)))
        """,
        PLAIT_NUM_THREADS="2",
    )


def test_the_backward_pass_is_fused_too(rng):
    def gradient(x, y):
        x.attach_grad()
        with autograd.record():
            loss = np.exp(-x * x) * y
        loss.backward()
        return [x.grad]

    assert assert_same_bits_as_sync_mode(gradient, rng.normal(size=(2, *SHAPE))) > 6


def test_a_failed_input_spoils_only_what_follows_from_it():
    x = nd.ones(SHAPE)
    bad = x * failing(7)
    with Gate(writes=[x]):
        good = x * 2
        spoilt = good + bad
        later = good + 1
    with pytest.raises(IndexError, match="gather_nd: index 7"):
        spoilt.asnumpy()
    assert (later.asnumpy() == 3).all()


def test_a_task_that_waits_for_something_else_does_not_hold_up_the_pass():
    x, y = nd.ones(SHAPE), nd.ones(SHAPE)
    with Gate(writes=[y]):
        first = x * 2 + 1
        second = first + y
        engine.wait(x, timeout=DEADLINE)
        assert in_thread(first.asnumpy).result(DEADLINE)[0, 0] == 3
    assert second[0, 0].item() == 4


def test_a_pass_ends_soon_after_a_task_that_somebody_is_waiting_for():
    x = nd.ones(SHAPE)
    with tracing() as trace, Gate(writes=[x]):
        wanted = x + 1
        others = [x + i for i in range(40)]
        waiter = in_thread(wanted.wait_to_read)
        until(lambda: engine.stats()["waiting_threads"])
    waiter.result(DEADLINE)
    _, leader, *rest = trace.tasks()
    assert sum(task.fused_into == leader.number for task in rest) <= 2
    assert others[-1][0, 0].item() == 40


@pytest.mark.parametrize("threads", ["1", "4"])
def test_a_held_task_starts_although_nobody_waits(threads):
    run_script(
        """
        x = nd.ones(1 << 20)
        for _ in range(200):
            x += 1
            until(lambda: engine.stats()["pending"] == 0)
        assert x[-1].item() == 201
        """,
        PLAIT_NUM_THREADS=threads,
    )


def test_temporaries_are_never_allocated():
    run_script("""
        from support import all_queued
        held = lambda: engine.stats()["bytes_in_use"] + engine.stats()["bytes_cached"]
        x = nd.ones(1 << 20)
        x.wait_to_read()
        before = held()
        with all_queued(x):
            total = ((x * 2 + 1) * (x - 3) / (x * x + 4)).sum()
        assert abs(total.item() / (1 << 20) + 1.2) < 1e-5
        assert held() - before < 1 << 21
    """)


def test_the_backlog_lets_temporaries_pass_but_not_dropped_inputs():
    run_script(
        """
        host, x = np.ones(1 << 18, "float32"), nd.ones(1 << 18)
        peak = 0
        for _ in range(100):
            x += nd.array(host)
            peak = max(peak, engine.stats()["backlog_bytes"])
        assert x[0].item() == 101 and peak < 8 << 20, peak
        """,
        PLAIT_BACKLOG_MB="4",
    )


@pytest.mark.not_under_tsan(reason="it cannot start threads after a fork")
def test_a_child_finishes_a_pass_that_was_held_queued_or_running():
    run_script("""
        import signal, warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        x = nd.zeros(1 << 21)
        for step in range(1, 31):
            x = (x * 2 + 2) / 2
            other = x - step
            if step % 3 == 0:
                until(lambda: "waiting" != (mx._core.unfinished_tasks(1) or ["done!"])[0][4])
            if (pid := os.fork()) == 0:
                signal.alarm(DEADLINE)
                os._exit(int(other.asnumpy().any()))
            assert os.waitpid(pid, 0)[1] == 0
    """)


def test_the_trace_and_the_profile_say_what_was_fused(tmp_path):
    x = nd.ones(SHAPE)
    x.wait_to_read()
    with profiler.profile() as profile, tracing() as trace, all_queued(x):
        nd.tanh(x * 2) + 1
    _, leader, *members = tasks = trace.tasks()
    assert [task.fused_into for task in members] == [leader.number] * 2
    assert all((task.started, task.ended) == (leader.started, leader.ended) for task in members)
    assert list(unordered_conflicts(tasks)) == []

    summary = profile.summary()
    assert [times.calls for times in summary.fused.values()] == [3]
    assert all(times.total > 0 for times in summary.operators.values())
    assert "Fused at" in str(summary)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events if "fused_into" in event.get("args", {})} == {
        task.name for task in members
    }
