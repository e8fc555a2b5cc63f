"""`engine.push`: what a closure is given, what it may do, and its Future."""

import asyncio
import collections
import gc
import threading
import weakref
from concurrent.futures import CancelledError, Future
from contextlib import suppress

import numpy as np
import pytest
from support import DEADLINE, Gate, failing, run_script, until

import plait as mx
from plait import engine, nd


def test_views_come_reads_first_and_a_var_passes_nothing():
    x, y, log = nd.ones((3, 4)), nd.empty((3, 4)), engine.Var()
    done = engine.push(lambda a, out: np.exp(a, out=out).shape, reads=[log, x], writes=[y, log])
    assert isinstance(done, Future)
    assert done.result(DEADLINE) == (3, 4)
    np.testing.assert_allclose(y.asnumpy(), np.e, rtol=1e-6)


@pytest.mark.parametrize("write", [lambda v: v.fill(0), lambda v: v.setflags(write=True)])
def test_a_read_view_cannot_be_written(write):
    x = nd.ones(3)
    assert isinstance(engine.push(write, reads=[x]).exception(DEADLINE), ValueError)
    assert x.tolist() == [1, 1, 1]


def test_a_read_that_overlaps_a_write_is_taken_first():
    def shift(source, target):
        for i in range(len(source)):
            target[i] = source[i]

    x = nd.arange(5)
    engine.push(shift, reads=[x[:-1]], writes=[x[1:]])
    assert x.tolist() == [0, 0, 1, 2, 3]


def test_a_closure_never_runs_on_the_submitting_thread():
    futures = [engine.push(threading.get_ident) for _ in range(100)]
    nd.waitall()
    assert all(future.done() for future in futures)
    assert threading.get_ident() not in {future.result() for future in futures}


def test_a_view_keeps_its_storage_alive():
    kept = []
    engine.push(kept.append, reads=[nd.full(100_000, 7)]).result(DEADLINE)
    nd.waitall()
    others = [nd.zeros(100_000) for _ in range(8)]
    nd.waitall()
    assert (kept[0] == 7).all()
    assert others[-1].sum().item() == 0


def test_a_result_that_shares_memory_is_copied():
    pair = collections.namedtuple("pair", "left right")
    x = nd.ones(4)
    done = engine.push(lambda v: {"all": v, "parts": [pair(v[:2], v.data)], "n": 3}, reads=[x])
    x[:] = 0
    x.wait_to_read()
    result = done.result(DEADLINE)
    assert result["all"].tolist() == result["parts"][0].right.tolist() == [1] * 4
    assert result["parts"][0].left.tolist() == [1, 1]
    assert result["n"] == 3


def test_a_finished_closure_lets_go_of_everything_without_the_collector():
    class Thing:
        def __call__(self):
            return Thing()

    gc.disable()
    try:
        function, freed = Thing(), [threading.Event(), threading.Event()]
        weakref.finalize(function, freed[0].set)
        weakref.finalize(engine.push(function).result(DEADLINE), freed[1].set)
        del function
        assert all(event.wait(DEADLINE) for event in freed)
    finally:
        gc.enable()


def test_returned_futures_hold_variables_but_no_thread():
    inner = [Future() for _ in range(100)]
    arrays = [nd.zeros(1) for _ in inner]
    views = {}

    def start(view, i):
        views[i] = view
        return inner[i]

    outer = [engine.push(lambda v, i=i: start(v, i), writes=[x]) for i, x in enumerate(arrays)]
    total = nd.concat(*arrays, dim=0).sum()
    engine.push(lambda: None, priority=-1).result(DEADLINE)
    with pytest.raises(TimeoutError):
        engine.wait(total, timeout=0.01)
    assert not any(future.done() for future in outer)
    until(lambda: len(views) == len(inner))
    for i, future in enumerate(inner):
        views[i][0] = 2
        future.set_result(i)
    assert total.item() == 200
    assert [future.result(DEADLINE) for future in outer] == list(range(100))


@pytest.mark.parametrize(
    ("end", "kind"),
    [(lambda f: f.set_exception(KeyError("k")), KeyError), (Future.cancel, CancelledError)],
)
def test_a_returned_future_that_fails_fails_the_task(end, kind):
    inner, x = Future(), nd.zeros(1)
    engine.push(lambda _: inner, writes=[x])
    end(inner)
    with pytest.raises(kind):
        x.asnumpy()


def test_a_task_cannot_be_cancelled():
    variable = engine.Var()
    with Gate(writes=[variable]):
        queued = engine.push(lambda: 1, reads=[variable])
        assert not queued.cancel()
    assert queued.result(DEADLINE) == 1


def test_the_future_can_be_awaited():
    async def main():
        with pytest.raises(ZeroDivisionError):
            await engine.push(lambda: 1 / 0)
        return await engine.push(np.sum, reads=[nd.arange(4)])

    assert asyncio.run(main()) == 6


def test_a_callback_may_submit_and_wait():
    x, seen = nd.zeros(1), Future()

    def callback(_):
        engine.push(lambda view: view.fill(3), writes=[x])
        seen.set_result(x.item())

    with Gate(writes=[x]) as gate:
        gate.future.add_done_callback(callback)
    assert seen.result(DEADLINE) == 3


FORBIDDEN = {
    "operator": lambda x: x + 1,
    "view": lambda x: x[0],
    "creation": lambda x: nd.array([1]),
    "push": lambda x: engine.push(int),
    "read": lambda x: x.asnumpy(),
    "wait_to_read": lambda x: x.wait_to_read(),
    "wait": engine.wait,
    "waitall": lambda x: nd.waitall(),
}


@pytest.mark.parametrize("action", FORBIDDEN.values(), ids=FORBIDDEN)
def test_inside_a_task_the_engine_is_refused_in_every_mode(action):
    x = nd.ones(2)
    with pytest.raises(mx.PlaitError, match=r"inside a task.*views.*Future"):
        engine.push(lambda: action(x)).result(DEADLINE)
    with engine.sync(), pytest.raises(mx.PlaitError, match="inside a task"):
        engine.push(lambda: action(x))


def test_inside_a_task_only_a_finished_future_can_be_read():
    finished = engine.push(lambda: 5)
    finished.result(DEADLINE)
    assert engine.push(finished.result).result(DEADLINE) == 5
    with Gate() as gate, pytest.raises(mx.PlaitError, match="inside a task"):
        engine.push(gate.future.result).result(DEADLINE)


def test_a_finaliser_that_runs_inside_a_task_may_submit():
    x = nd.zeros(1)

    class Counted:
        def __del__(self):
            nd.add(x, 1, out=x)

    with engine.sync():
        engine.push(lambda _: bool(Counted()), writes=[x])
    assert x.item() == 1


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"fn": 3}, TypeError, "fn must be callable"),
        ({"fn": coroutine}, TypeError, "coroutine"),
        ({"reads": [np.ones(2)]}, TypeError, "reads must be Plait arrays or Vars, not numpy"),
        ({"writes": engine.Var()}, TypeError, "writes must be a list"),
        ({"reads": nd.ones(2)}, TypeError, "reads must be a list"),
        ({"priority": 1.5}, TypeError, "priority"),
        ({"priority": 2**40}, ValueError, "priority"),
        ({"name": 3}, TypeError, "name"),
        ({"ctx": "cpu"}, TypeError, "ctx"),
        ({"ctx": mx.gpu(99)}, RuntimeError, r"gpu\(99\)"),
    ],
)
def test_a_bad_push_is_refused_and_queues_nothing(options, kind, message):
    ran = []
    with pytest.raises(kind, match=message) as caught:
        engine.push(**{"fn": lambda *_: ran.append(1), **options})
    nd.waitall()
    assert isinstance(caught.value, mx.PlaitError)
    assert not ran


def test_wait_covers_readers_and_wait_to_read_does_not():
    x = nd.ones(2)
    with Gate(reads=[x]) as gate:
        x.wait_to_read()
        with pytest.raises(TimeoutError) as caught:
            engine.wait(x, timeout=0.01)
        assert isinstance(caught.value, mx.PlaitError)
    engine.wait(x)
    assert gate.future.done()


def test_wait_raises_the_failure_of_any_of_its_arguments():
    with pytest.raises(IndexError, match="index 7"):
        engine.wait(nd.ones(1), engine.Var(), failing(7))


@pytest.mark.parametrize(
    ("arguments", "timeout"), [([3], None), ([], -1), ([], float("nan")), ([], "1")]
)
def test_a_bad_wait_is_refused(arguments, timeout):
    with pytest.raises(mx.PlaitError, match="wait: "):
        engine.wait(*arguments, timeout=timeout)


def test_finalisers_that_wait_do_not_use_up_the_threads():
    log, finished = engine.Var(), threading.Semaphore(0)

    class Writer:
        def write(self):
            pass

        def __del__(self):
            engine.wait(log, timeout=DEADLINE)
            finished.release()

    with Gate(writes=[log]):
        for _ in range(40):
            engine.push(Writer().write, writes=[log])
    assert all(finished.acquire(timeout=DEADLINE) for _ in range(40))


def test_the_collector_may_run_a_finaliser_at_any_point_of_a_task():
    run_script(
        """
        import gc
        x = nd.zeros(1)
        class Cycle:
            def __init__(self):
                self.me = self
            def __del__(self):
                x.__iadd__(1)
        for threshold in range(1, 120):
            gc.collect(0)
            gc.set_threshold(threshold)
            Cycle()
            engine.push(lambda view: [[view] for _ in range(9)], writes=[x])
        gc.collect()
        assert x.item() == 119
        """,
        PLAIT_ENGINE="sync",
    )


def test_an_exception_that_is_false_is_still_raised():
    class Problems(Exception):
        def __len__(self):
            return 0

    def fail():
        raise Problems

    with pytest.raises(Problems):
        engine.push(fail).result(DEADLINE)


def test_awaiting_a_closure_that_raises_stop_iteration_ends():
    async def fetch():
        return await asyncio.wait_for(engine.push(lambda: next(iter(()))), DEADLINE)

    with pytest.raises(RuntimeError) as caught:
        asyncio.run(fetch())
    assert isinstance(caught.value.__cause__, StopIteration)


def test_raising_the_failure_makes_no_cycle():
    future, freed = engine.push(lambda: 1 / 0), threading.Event()
    weakref.finalize(future, freed.set)
    gc.disable()
    try:
        with suppress(ZeroDivisionError):
            future.result(DEADLINE)
        del future
        assert freed.wait(DEADLINE)
    finally:
        gc.enable()
