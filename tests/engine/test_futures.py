"""Chains of Futures, callbacks, the standard library's waits, and event loops."""

import asyncio
import concurrent.futures as standard
import gc
import threading
import traceback
from concurrent.futures import Future, InvalidStateError
from functools import partial

import pytest
from support import DEADLINE, Gate, in_thread, run_script, until

from plait import autograd, engine, nd
from plait.engine._future import CALLBACK_THREADS


def link_by_return(earlier):
    return engine.push(lambda: earlier)


def link_by_callback(earlier):
    inner = Future()
    earlier.add_done_callback(
        lambda done: (
            inner.set_exception(error) if (error := done.exception()) else inner.set_result(1)
        )
    )
    return engine.push(lambda: inner)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("link", [link_by_return, link_by_callback])
def test_a_long_chain_ends_without_recursion(link, fails):
    last = first = Future()
    for _ in range(1200):
        last = link(last)
    engine.push(int, priority=-1).result(DEADLINE)
    if fails:
        first.set_exception(KeyError("first"))
        assert len(last.exception(DEADLINE).__notes__) == 1
        assert len(traceback.extract_tb(last.exception().__traceback__)) < 5
    else:
        first.set_result(1)
        assert last.result(DEADLINE) == 1


@pytest.mark.parametrize("returns_future", [False, True])
def test_callbacks_that_wait_take_no_thread_each(returns_future):
    result = engine.push(int) if returns_future else None
    x, finished, before = nd.zeros(1), threading.Semaphore(0), threading.active_count()
    with Gate(writes=[x]):
        for _ in range(150):
            future = engine.push(lambda view: result, writes=[x])
            future.add_done_callback(lambda _: (x.wait_to_read(), finished.release()))
    assert all(finished.acquire(timeout=DEADLINE) for _ in range(150))
    assert threading.active_count() <= before + 20


def test_blocked_callbacks_hold_up_no_task_and_no_wait():
    variable, release, entered = engine.Var(), threading.Event(), []
    with Gate(writes=[variable]):
        for _ in range(3 * CALLBACK_THREADS):
            future = engine.push(int, [variable])
            future.add_done_callback(lambda _: (entered.append(1), release.wait(DEADLINE)))
    until(lambda: len(entered) >= CALLBACK_THREADS)

    async def main(gate):
        asyncio.get_running_loop().call_soon(gate.open)
        return await engine.push(lambda: gate.future)

    try:
        assert asyncio.run(asyncio.wait_for(main(Gate()), DEADLINE)) is None
    finally:
        release.set()
    until(lambda: len(entered) == 3 * CALLBACK_THREADS)


def test_callbacks_run_once_each_and_in_order_even_if_one_raises(caplog):
    seen, last = [], threading.Event()
    with Gate() as gate:
        for callback in (seen.append, lambda _: 1 / 0, seen.append, lambda _: last.set()):
            gate.future.add_done_callback(callback)
    assert last.wait(DEADLINE)
    gate.future.add_done_callback(seen.append)
    assert seen == [gate.future] * 3
    assert "ZeroDivisionError" in caplog.text


def test_the_thread_that_finishes_a_returned_future_runs_no_callback():
    inner, thread = Future(), Future()
    outer = engine.push(lambda: inner)
    outer.add_done_callback(lambda _: thread.set_result(threading.get_ident()))
    until(lambda: inner._done_callbacks)
    inner.set_result(0)
    assert thread.result(DEADLINE) != threading.get_ident()


def test_the_standard_waits_and_states():
    finished = engine.push(int)
    finished.result(DEADLINE)
    with Gate() as gate:
        running, failing = gate.future, engine.push(lambda: 1 / 0)
        assert (running.running(), running.done(), running.cancelled()) == (True, False, False)
        with pytest.raises(TimeoutError):
            running.result(-1)
        with pytest.raises(InvalidStateError):
            running.set_result(0)
        everything = [finished, running, failing]
        assert standard.wait(everything, DEADLINE, standard.FIRST_EXCEPTION).not_done == {running}
        assert standard.wait(everything, 0.001).not_done == {running}
        assert not running._listeners
        in_order = standard.as_completed(everything, DEADLINE)
        assert {next(in_order), next(in_order)} == {finished, failing}
    assert list(in_order) == [running]
    assert isinstance(failing.exception(), ZeroDivisionError)


def test_a_task_that_finishes_while_the_standard_wait_sets_up_is_counted_once(monkeypatch):
    install = standard._base._create_and_install_waiters

    def finish_first(futures, return_when):
        first.open()
        until(first.future.done)
        waiter = install(futures, return_when)
        assert not waiter.event.is_set()
        second.open()
        return waiter

    monkeypatch.setattr(standard._base, "_create_and_install_waiters", finish_first)
    with Gate() as first, Gate() as second:
        assert not in_thread(standard.wait, [first.future, second.future]).result(DEADLINE).not_done


def generator(view):
    yield


async def async_generator(view):
    yield


class Lazy:
    def __call__(self, view):
        yield


@pytest.mark.parametrize(
    "function",
    [generator, async_generator, partial(generator), Lazy(), autograd.pause()(generator)],
)
def test_a_function_whose_call_does_not_run_it_is_refused(function):
    with pytest.raises(TypeError, match=r"push: fn cannot be .*generator"):
        engine.push(function, writes=[nd.zeros(1)])


@pytest.mark.parametrize("function", [generator, async_generator])
def test_returning_a_generator_fails_the_task(function):
    x = nd.zeros(1)
    engine.push(lambda view: function(view), writes=[x])
    with pytest.raises(TypeError, match="the closure returned"):
        x.wait_to_read()


def raise_plainly(view):
    raise OSError("bad record")


def raise_with_cause(view):
    try:
        raise_plainly(view)
    except OSError as error:
        raise ExceptionGroup("several", [KeyError(view[:1])]) from error


@pytest.mark.parametrize("has_overlap", [False, True])
@pytest.mark.parametrize("fail", [raise_plainly, raise_with_cause, lambda view: view.misspelt])
def test_a_failure_that_waits_to_be_raised_keeps_no_array(fail, has_overlap):
    gc.collect()
    before = engine.stats()["bytes_in_use"]

    def push():
        x, captured = nd.empty(100_000), nd.ones(100_000)
        return engine.push(lambda *views: fail(views[-1]) or captured, [x] * has_overlap, [x])

    futures = [push() for _ in range(3)]
    until(lambda: all(future.done() for future in futures))
    until(lambda: (nd.ones(1), engine.stats()["bytes_in_use"])[1] <= before)
    for future in futures:
        assert "fail(views[-1])" in "".join(traceback.format_exception(future.exception()))


@pytest.mark.parametrize("wait", ["", ".result()"], ids=["returned", "awaited by the closure"])
def test_a_full_backlog_does_not_deadlock_an_event_loop(wait):
    run_script(
        f"""
        import asyncio
        async def fetch(view):
            view[:] = 1
        async def main():
            loop, total = asyncio.get_running_loop(), nd.zeros(1)
            load = lambda view: asyncio.run_coroutine_threadsafe(fetch(view), loop){wait}
            for _ in range(8):
                batch = nd.empty(2**16)
                engine.push(load, writes=[batch])
                total += batch.mean()
            assert engine.stats()["slowed"]
            assert (await total.ready()).item() == 8
        asyncio.run(main())
        """,
        PLAIT_BACKLOG_MB="1",
    )


def test_kernels_still_slow_an_event_loop():
    run_script(
        """
        import asyncio
        async def main():
            total, block = nd.zeros(2**18), np.ones(2**18, "float32")
            for _ in range(40):
                total += nd.tanh(nd.tanh(nd.array(block)))
                assert engine.stats()["backlog_bytes"] < 12 * 2**20
        asyncio.run(main())
        """,
        PLAIT_BACKLOG_MB="4",
    )
