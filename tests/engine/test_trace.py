"""The trace says what ran, where and when, and its graph says what had to come first."""

import sys
import threading
from concurrent.futures import Future

import pytest
from support import (
    DEADLINE,
    GPU_SETTINGS,
    Gate,
    failing,
    in_thread,
    run_script,
    until,
    until_a_thread_waits,
)

import plait
from plait import engine, nd
from plait.engine._dependencies import dependencies
from plait.engine._trace import Access, Trace, clock, current_thread, tracing, unfinished


def next_line():
    return __file__, sys._getframe(1).f_lineno + 1


def test_a_task_is_recorded_with_its_arrays_line_and_times(either_path):
    x = nd.ones((4, 6))
    nd.waitall()
    before = clock()
    with tracing() as trace:
        line = next_line()
        x[1:3].astype("int8")
    (task,) = trace.tasks()
    source, result = task.accesses
    assert source[1:] == (24, 72, "read", (2, 6), "float32", plait.cpu())
    assert result[1:] == (0, 12, "create", (2, 6), "int8", plait.cpu())
    assert (task.line, task.outcome, task.submitter) == (line, "done", current_thread())
    assert before <= task.queued <= task.started < task.ended == task.released <= clock()


def test_every_lane_and_every_thread_is_recorded_in_order():
    x = nd.ones(3, dtype="int32")
    with tracing() as trace:
        x + x
        in_thread(nd.ones, 1_000_000).result(DEADLINE)
        x**x
        engine.push(lambda: None, name="mine")
    tasks = trace.tasks()
    assert [task.lane for task in tasks] == ["inline", "kernel", "reference", "closure"]
    assert [task.number - tasks[0].number for task in tasks] == [0, 1, 2, 3]
    assert [task.submitter == current_thread() for task in tasks] == [True, False, True, True]
    assert (tasks[3].name, tasks[3].runs[0].thread.name) == ("mine", "plait-closure")


def test_a_large_kernel_has_many_chunks_in_few_runs():
    x = nd.ones(4_000_000)
    x.wait_to_read()
    with tracing() as trace:
        x * 2
    runs = trace.tasks()[-1].runs
    assert sum(run.chunks for run in runs) > 8
    assert all(run.start < run.end for run in runs)


def test_storage_numbers_are_not_reused_and_no_array_is_kept_alive():
    run_script("""
        from plait.engine._trace import tracing
        with tracing() as trace:
            for _ in range(50):
                nd.ones(1000)
        assert len({task.accesses[0].storage for task in trace.tasks()}) == 50
        assert engine.stats()["bytes_in_use"] == 0
    """)


def test_the_times_show_an_overlap_that_really_happened():
    meeting = threading.Barrier(2, timeout=DEADLINE)
    with tracing() as trace:
        engine.push(meeting.wait)
        engine.push(meeting.wait)
    a, b = trace.tasks()
    assert a.started < b.released
    assert b.started < a.released


def test_each_task_starts_after_those_that_it_depends_on(rng, either_path):
    arrays = [nd.ones(size) for size in (8, 8, 100_000, 100_000)]

    def work(choices):
        for i, is_closure in choices:
            if is_closure:
                engine.push(lambda a, b: None, [arrays[i]], [arrays[i ^ 1]])
            else:
                arrays[i] *= arrays[i ^ 1]

    with tracing() as trace:
        threads = [in_thread(work, rng.integers((4, 2), size=(50, 2))) for _ in range(3)]
        for thread in threads:
            thread.result(DEADLINE)
    tasks = {task.number: task for task in trace.tasks()}
    edges = [(a, b) for b, older in dependencies(tasks.values()).items() for a in older]
    assert len(tasks) == 150
    assert len(edges) >= 148
    for a, b in edges:
        is_one_pass = tasks[b].fused_into in {a, tasks[a].fused_into} - {None}
        assert is_one_pass or tasks[a].released <= tasks[b].started


def test_a_closure_that_returns_a_future_outlasts_its_run():
    inner = Future()
    with tracing() as trace:
        engine.push(lambda: inner)
        until(lambda: any(run.end for run in trace.tasks()[0].runs))
        assert trace.tasks()[0].outcome == "unfinished"
        moment = clock()
        inner.set_result(None)
    (task,) = trace.tasks()
    assert task.runs[0].end < moment < task.ended


def test_failures_are_recorded_and_left_to_be_raised(either_path):
    with tracing() as trace:
        bad = failing()
        bad + 1
        engine.push(lambda _: None, [bad])
        raising = engine.push(lambda: 1 / 0, name="mine")
    tasks = trace.tasks()[-4:]
    assert [task.outcome for task in tasks] == ["failed", "skipped", "skipped", "failed"]
    assert tasks[0].error == tasks[1].error
    assert tasks[0].error.startswith("gather_nd: ")
    assert tasks[1].started is None
    assert tasks[3].error == "mine: ZeroDivisionError: division by zero"
    assert isinstance(raising.exception(), ZeroDivisionError)
    with pytest.raises(IndexError):
        nd.waitall()


@pytest.mark.parametrize("reason", ["read", "wait", "waitall", "future"])
def test_a_blocked_caller_is_recorded(reason):
    x = nd.ones(3)
    with tracing() as trace, Gate(writes=[x]) as gate:
        block = {
            "read": lambda: x.wait_to_read(),
            "wait": lambda: engine.wait(x),
            "waitall": lambda: nd.waitall(),
            "future": lambda: gate.future.result(),
        }[reason]
        thread = in_thread(block)
        until(trace.waits)
        assert trace.waits()[0].end is None
        moment = clock()
    thread.result(DEADLINE)
    (wait,) = trace.waits()
    assert (wait.reason, wait.line) == (reason, (__file__, block.__code__.co_firstlineno))
    assert wait.start < moment < wait.end


def test_a_slowed_caller_is_recorded():
    script = """
        from plait.engine._trace import tracing
        x = nd.ones(100_000)
        with tracing() as trace, Gate(writes=[x]):
            thread = in_thread(lambda: [(x + 1).shape for _ in range(20)])
            until_a_thread_waits()
        thread.result()
        assert trace.waits()[0].reason == "backlog"
    """
    run_script(script, PLAIT_BACKLOG_MB="1")


def test_traces_overlap_freely_and_say_what_they_dropped():
    small, large = Trace(limit=2), Trace()
    small.start()
    nd.ones(1)
    large.start()
    for _ in range(3):
        nd.ones(1)
    small.stop()
    nd.ones(1)
    large.stop()
    nd.ones(1)
    assert (len(small.tasks()), small.dropped, len(large.tasks()), large.dropped) == (2, 2, 4, 0)
    assert small.tasks()[1] == large.tasks()[0]


def test_a_trace_waits_for_its_own_tasks_only_and_may_die_before_them():
    x = nd.ones(3)
    with Gate(writes=[x]):
        with tracing() as trace:
            nd.ones(100_000)
        assert trace.tasks()[0].outcome == "done"
        trace.start()
        y = x + 1
        del trace
    assert y.sum().item() == 6


@pytest.mark.not_under_tsan(reason="it cannot start threads after a fork")
def test_a_trace_goes_on_in_a_forked_child_and_may_be_on_at_exit():
    script = """
        from plait.engine._trace import Trace
        trace, x = Trace(), nd.ones(3)
        trace.start()
        with Gate(writes=[x]).wait_until_entered():
            if os.fork() == 0:
                nd.ones(100_000)
                trace.wait()
                print([task.outcome for task in trace.tasks()], flush=True)
                os._exit(0)
            os.wait()
        nd.ones(1_000_000) + 1
    """
    assert run_script(script).stdout == "['failed', 'done']\n"


def test_a_gpu_task_has_a_stream_and_is_released_when_launched():
    script = """
        from plait.engine._trace import tracing
        with tracing() as trace:
            (nd.ones(8, ctx=mx.gpu()) + 1).asnumpy()
        ones, add, copy = trace.tasks()
        assert ones.launches[0].stream.endswith("gpu(0) stream 0")
        assert copy.launches[0].stream.endswith("gpu(0) copy out")
        assert ones.started < ones.launches[0].time < ones.released < add.started
        assert ones.lane == "gpu" and ones.released < ones.ended
    """
    run_script(script, **GPU_SETTINGS)


def test_the_graph_has_exactly_the_conflicts_of_each_byte(rng):
    with tracing() as trace:
        nd.ones(1)
    tasks, last_writer, readers, expected = [], {}, {}, {}
    for number in range(300):
        accesses = [
            Access(int(rng.integers(2)), *sorted(rng.integers(12, size=2)), mode, None, None, None)
            for mode in rng.choice(["read", "read", "update", "overwrite"], 2)
        ]
        tasks.append(trace.tasks()[0]._replace(number=number, accesses=accesses))
        used = [((a.storage, i), a.writes) for a in accesses for i in range(a.start, a.stop)]
        expected[number] = {last_writer[byte] for byte, _ in used if byte in last_writer}
        expected[number].update(*(readers.get(byte, ()) for byte, writes in used if writes))
        for byte, writes in sorted(used):
            readers.setdefault(byte, []).append(number)
            if writes:
                last_writer[byte], readers[byte] = number, []
    assert {number: set(older) for number, older in dependencies(tasks).items()} == expected


def test_the_graph_names_each_hazard():
    with tracing() as trace:
        x = nd.ones(4)
        x + 1
        x[:] = 0
    make, read, write = (task.number for task in trace.tasks())
    assert dependencies(trace.tasks()) == {
        make: {},
        read: {make: "read after write"},
        write: {make: "write after write", read: "write after read"},
    }


def test_another_thread_can_see_what_each_unfinished_task_waits_for():
    x = nd.ones(3)
    with Gate(writes=[x], name="gate").wait_until_entered():
        line = next_line()
        x + 1, x + 2
        x += 1
        waiter = in_thread(nd.waitall)
        until_a_thread_waits()
        gate, first, second, write = unfinished()
        assert unfinished(limit=1) == [gate]
    waiter.result(DEADLINE)
    assert (gate.name, gate.state, gate.in_its_way) == ("gate", "running", ())
    assert first.in_its_way == second.in_its_way == (gate.number,)
    assert write.in_its_way == (gate.number, first.number, second.number)
    assert str(first).endswith(f"{line[0]}:{line[1]}: waiting for #{gate.number}")
    assert unfinished() == []
