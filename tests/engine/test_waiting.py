"""A wait is for its own tasks only, and the cost of a closure is linear in its arrays."""

import gc
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from support import DEADLINE, Gate, run_script

from plait import engine, nd


def test_reading_a_finished_array_goes_ahead_of_ready_work_and_of_a_full_backlog():
    run_script(
        """
        from plait.engine._trace import Trace
        x, y = nd.ones(2**24), nd.ones(2**18)
        nd.waitall()
        trace = Trace()
        trace.start()
        with Gate(writes=[x]):
            for _ in range(100_000):
                if engine.stats()["backlog_bytes"] > 2**20:
                    break
                nd.sin(x, out=x)  # many seconds of work, all of it older than the read
        assert y.asnumpy().sum() == 2**18
        assert engine.stats()["slowed"] == 0
        *unrelated, read = trace.tasks()
        assert sum(task.outcome == "done" for task in unrelated) < len(unrelated) / 2
        os._exit(0)
        """,
        PLAIT_BACKLOG_MB="1",
        PLAIT_NUM_THREADS="1",
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_wait_for_rows_ends_exactly_when_the_tasks_on_those_rows_do(seed):
    rng, x, tasks = np.random.default_rng(seed), nd.zeros((6, 2)), []
    for _ in range(8):
        start = int(rng.integers(6))
        rows = (
            range(6)
            if rng.random() < 0.2
            else range(start, min(6, start + int(rng.integers(1, 3))))
        )
        view = x[rows.start : rows.stop]
        tasks.append((rows, Gate(writes=[view]) if rng.random() < 0.5 else Gate(reads=[view])))
    try:
        while tasks:
            for row in range(6):
                is_used = any(row in rows for rows, _ in tasks)
                with pytest.raises(TimeoutError) if is_used else nullcontext():
                    engine.wait(x[row], timeout=0 if is_used else DEADLINE)
            _, oldest = tasks.pop(0)
            oldest.open()
            oldest.future.result(DEADLINE)
    finally:
        for _, gate in tasks:
            gate.open()


def rows_of_one_array(count):
    x = nd.ones((2 * count, 2))
    return lambda *views: None, list(x[:count]), list(x[count:])


def returning_arrays(count):
    return lambda *views: [view + 1 for view in views], [nd.ones(2) for _ in range(count)], []


@pytest.mark.parametrize("mode", [engine.sync, engine.debug])
@pytest.mark.parametrize("closure", [rows_of_one_array, returning_arrays])
def test_a_closure_makes_calls_in_proportion_to_its_arrays(closure, mode):
    def calls(count):
        arguments, events = closure(count), []
        with mode():
            gc.disable()  # it would call the finalisers of other tests' garbage
            sys.setprofile(lambda *_: events.append(None))
            try:
                engine.push(*arguments)
            finally:
                sys.setprofile(None)
                gc.enable()
        return len(events)

    assert calls(200) < 11 * calls(20)
