"""`plait.profile`: the block, and the figures of its summary."""

import json
import threading

import pytest
from support import DEADLINE, Gate, failing, in_thread, run_script, until_a_thread_waits

import plait
from plait import engine, nd
from plait.engine._trace import Access, Launch, Line, Run, Task, Thread, Wait
from plait.profiler._chrome import chrome_trace
from plait.profiler._schedule import Schedule
from plait.profiler._summary import Summary

MS = 1_000_000
MAIN = Thread(0, "main")


def task(number, name, runs, reads=(), writes=(), **fields):
    """`runs` are (worker, start, end), in milliseconds."""
    runs = tuple(Run(Thread(worker, None), start * MS, end * MS, 1) for worker, start, end in runs)
    uses = [(storage, "read") for storage in reads] + [(storage, "create") for storage in writes]
    accesses = tuple(Access(storage, 0, 1, mode, None, None, None) for storage, mode in uses)
    times = MS, runs[0].start, runs[-1].end, runs[-1].end
    line = Line("model.py", 10 + number)
    made = Task(number, name, "kernel", line, accesses, MAIN, *times, runs, (), "done", None)
    return made._replace(**fields)


def test_the_figures_of_a_known_schedule():
    tasks = [
        task(0, "load", [(1, 1, 3)], writes=[1]),
        task(1, "short", [(1, 3, 4)], reads=[1], writes=[2]),
        task(2, "long", [(2, 3, 7), (1, 4, 7)], reads=[1], writes=[3]),
        task(3, "short", [(1, 7, 9)], reads=[2, 3]),
    ]
    waits = [Wait("read", Line("model.py", 20), MAIN, 2 * MS, 9 * MS)]
    assert str(Summary(Schedule(tasks, waits, [], [(MS, 11 * MS)], 0), rows=3)).splitlines() == [
        "Tasks          4 in 10.0 ms: 4 queued",
        "Parallelism    1.20 on average, 1.50 while any task ran, 2 at most",
        "Critical path  8.00 ms through 3 tasks, 80% of the time",
        "Blocked        7.00 ms in 1 wait",
        "",
        "Operator  Calls    Total  Share     Mean  Longest",
        "--------  -----  -------  -----  -------  -------",
        "long          1  7.00 ms    58%  7.00 ms  7.00 ms",
        "short         2  3.00 ms    25%  1.50 ms  2.00 ms",
        "load          1  2.00 ms    17%  2.00 ms  2.00 ms",
        "",
        "Line         Calls    Total  Share     Mean  Longest  Source",
        "-----------  -----  -------  -----  -------  -------  ------",
        "model.py:12      1  7.00 ms    58%  7.00 ms  7.00 ms",
        "model.py:10      1  2.00 ms    17%  2.00 ms  2.00 ms",
        "model.py:13      1  2.00 ms    17%  2.00 ms  2.00 ms",
        "... and 1 more",
        "",
        "Critical path  Calls    Total  Share     Mean  Longest  Line",
        "-------------  -----  -------  -----  -------  -------  -----------",
        "long               1  4.00 ms    50%  4.00 ms  4.00 ms  model.py:12",
        "load               1  2.00 ms    25%  2.00 ms  2.00 ms  model.py:10",
        "short              1  2.00 ms    25%  2.00 ms  2.00 ms  model.py:13",
        "",
        "Blocked at          Calls    Total  Share     Mean  Longest  Source",
        "------------------  -----  -------  -----  -------  -------  ------",
        "model.py:20 (read)      1  7.00 ms    70%  7.00 ms  7.00 ms",
    ]


def test_the_time_runs_until_the_last_task_has_finished():
    late = task(0, "late", [(1, 8, 9)])
    assert Summary(Schedule([late], [], [], [(MS, 2 * MS)], 0), None).elapsed == 8e-3


def test_time_in_line_on_a_stream_is_not_counted_as_work():
    def launched(number, stream, ended, **arrays):
        fields = {"launches": (Launch(stream, (1 + number) * MS),), "ended": ended * MS}
        return task(number, str(number), [(1, 1 + number, 2 + number)], **arrays, **fields)

    tasks = [
        launched(0, "a", 10, writes=[1]),
        launched(1, "a", 12),
        launched(2, "b", 13, reads=[1]),
    ]
    operators = Summary(Schedule(tasks, [], [], [(MS, 4 * MS)], 0), None).operators
    assert {name: times.total for name, times in operators.items()} == {
        "0": 9e-3,
        "1": 2e-3,
        "2": 3e-3,
    }


def test_an_arrow_inside_a_fused_pass_of_several_runs_points_forward():
    leader = task(0, "leader", [(1, 1, 5), (2, 6, 10)], writes=[1])
    member = task(1, "member", [(1, 1, 10)], reads=[1], fused_into=0)._replace(runs=())
    text = "".join(chrome_trace(Schedule([leader, member], [], [], [(MS, 10 * MS)], 0)))
    arrow = [(e["ph"], e["ts"]) for e in json.loads(text)["traceEvents"] if "id" in e]
    assert arrow == [("s", 1000), ("f", 3000)]


def test_a_real_program_is_summed_by_operator_and_line():
    meeting = threading.Barrier(2, timeout=DEADLINE)
    with plait.profile() as p:
        for _ in range(2):
            engine.push(meeting.wait, name="meet")
    summary = p.summary()
    assert (summary.tasks, summary.operators["meet"].calls) == (2, 2)
    assert [line.file for line in summary.lines] == [__file__]
    assert 'engine.push(meeting.wait, name="meet")' in str(summary)
    assert "2 at most" in str(summary)
    assert repr(p) == repr(summary) == str(summary)


def test_leaving_waits_for_the_blocks_tasks_even_after_an_error():
    gates = []

    def block():
        with pytest.raises(KeyError), plait.profile():  # noqa: PT012
            gates.append(Gate())
            raise KeyError
        return gates[0].future.done()

    thread = in_thread(block)
    until_a_thread_waits()
    gates[0].open()
    assert thread.result(DEADLINE)


def test_an_interrupt_leaves_at_once_and_the_profile_can_be_read():
    with pytest.raises(KeyboardInterrupt), plait.profile() as p:  # noqa: PT012
        gate = Gate()
        raise KeyboardInterrupt
    with gate:
        assert "1 unfinished" in str(p.summary())


def test_a_failure_is_neither_raised_by_the_block_nor_swallowed():
    with plait.profile() as p:
        failing() + 1
    assert "1 failed; 1 skipped" in str(p.summary())
    with pytest.raises(IndexError):
        nd.waitall()


def test_profiles_nest_and_can_be_entered_again():
    with plait.profile() as outer:
        with plait.profile() as inner:
            nd.ones(1)
        nd.ones(1)
        with inner:
            nd.ones(1)
        with pytest.raises(plait.PlaitError, match="recording already"):
            outer.__enter__()
    assert (outer.summary().tasks, inner.summary().tasks) == (3, 2)


def test_a_full_profile_says_so_and_still_waits():
    with plait.profile(limit=2) as p:
        futures = [engine.push(int) for _ in range(5)]
    assert all(future.done() for future in futures)
    assert (p.summary().tasks, p.summary().dropped) == (2, 3)
    assert "Dropped        3 " in str(p.summary())


def test_a_profile_is_refused_inside_a_task():
    error = engine.push(plait.profile().__enter__).exception(DEADLINE)
    assert "profile: not allowed inside a task" in str(error)


@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (2.5, TypeError), (True, TypeError)])
def test_bad_counts_are_refused(value, error):
    with pytest.raises(error, match="profile: limit must be"):
        plait.profile(limit=value)
    with pytest.raises(error, match="summary: rows must be"):
        plait.profile().summary(rows=value)


def test_gpu_tasks_are_on_streams_that_say_they_are_simulated():
    script = """
        with mx.profile() as p:
            x = nd.ones(8, ctx=mx.gpu(0))
            engine.push(lambda _: None, writes=[x])
            x.copyto(mx.gpu(1)).asnumpy()
        schedule = p._schedule()
        assert len(schedule.on_streams) == len(schedule.tasks) == len(schedule.critical_path)
        assert "simulated gpu(1) copy out" in [track.name for track in schedule.tracks]
    """
    run_script(script, PLAIT_SIMULATE_GPUS="2")


def test_importing_plait_does_not_import_the_profiler():
    run_script("assert 'plait.profiler' not in sys.modules and mx.profile is mx.profiler.profile")
