"""P8: Ctrl-C ends any wait, and leaves the engine usable."""

import os
import pickle
import textwrap
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import partial
from operator import methodcaller

import numpy as np
import pytest
from interrupting import every_interrupt
from support import DEADLINE, Gate, failing, in_thread, run_script, until

import plait as mx
from plait import _core, engine, nd
from plait.engine._trace import current_thread, tracing

INTERRUPT = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupted(action, when=until_a_thread_waits):
    in_thread(lambda: (when(), os.kill(os.getpid(), signal.SIGINT)))
    try:
        action()
    except KeyboardInterrupt:
        return True

def in_sync_mode(action):
    with engine.sync():
        action()
"""


def run_interrupting(body, **options):
    return run_script(INTERRUPT + textwrap.dedent(body), **options)


@pytest.mark.parametrize(
    ("wait", "afterwards"),
    [
        ("x.asnumpy()", 3),
        ("x.wait_to_read()", 3),
        ("engine.wait(x, timeout=1000)", 3),
        ("nd.waitall()", 3),
        ("in_sync_mode(lambda: x.__iadd__(1))", 4),
        ("in_sync_mode(lambda: x.__ipow__(2))", 9),
        ("in_sync_mode(lambda: engine.push(lambda view: view.fill(7), writes=[x]))", 7),
    ],
)
def test_a_wait_ends_and_what_was_queued_still_runs(wait, afterwards):
    run_interrupting(f"""
        x = nd.full(1, 3, dtype="int32")
        with Gate(writes=[x]):
            assert interrupted(lambda: {wait})
        assert engine.push(np.sum, [x]).result(DEADLINE) == {afterwards}
    """)


def test_a_slowed_call_ends_having_queued_nothing():
    run_interrupting(
        """
        x, accepted = nd.zeros(1), []
        nd.waitall()  # or on a GPU that task could make room, and end the wait
        def produce():
            while True:
                accepted.append(x.__iadd__(1))
        with Gate(writes=[x]):
            assert interrupted(produce)
        assert x.item() == len(accepted)
        """,
        PLAIT_BACKLOG_MB="1",
    )


def test_a_waiter_that_is_helping_stops_long_before_the_work_does():
    run_interrupting("""
        x = nd.ones(1 << 22)
        for _ in range(100_000):
            nd.tanh(x, out=x)
        assert interrupted(x.wait_to_read)
        assert engine.stats()["pending"] > 90_000
        os._exit(0)
    """)


def test_an_interrupted_sync_closure_fails_its_outputs():
    run_interrupting("""
        x, entered = nd.zeros(1), threading.Event()
        def block(_):
            entered.set()
            while True:
                time.sleep(0.01)
        push = lambda: engine.push(block, writes=[x])
        assert interrupted(lambda: in_sync_mode(push), when=entered.wait)
        nd.waitall()
        x[:] = 2
        assert x.item() == 2
    """)


def test_interrupts_at_arbitrary_moments_leave_nothing_stuck():
    run_interrupting("""
        x, armed = nd.ones(20_000, dtype="int64"), False
        def interrupt(*_):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        engine.push(len, [x]).result(DEADLINE)
        for round in range(600):
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + round % 60))
                while True:
                    x **= 1
                    x *= 1
                    engine.push(len, [x])
                    x.asnumpy()
            except KeyboardInterrupt:
                pass
        engine.wait(x, timeout=DEADLINE)
        assert x.sum().item() == 20_000
    """)


def test_a_signal_handler_can_read_what_the_interrupted_call_is_waiting_to_write():
    run_interrupting("""
        x, seen = nd.zeros(1), []
        gate = Gate(writes=[x])
        signal.signal(signal.SIGINT, lambda *_: (gate.open(), seen.append(x.item())))
        interrupted(lambda: in_sync_mode(lambda: engine.push(lambda v: v.fill(7), writes=[x])))
        assert seen == [7]
    """)


@pytest.mark.parametrize(
    "work", [nd.argsort, lambda x: nd.dot(x.astype("int32"), x.astype("int32"))]
)
def test_the_main_thread_runs_nothing_long_that_would_delay_ctrl_c(work):
    x = nd.random.uniform(shape=1 << 21)
    with tracing() as trace:
        work(x).wait_to_read()
    task = trace.tasks()[-1]
    assert task.runs[0].thread != current_thread()


def swallowing(kind, call):
    with suppress(kind):
        call()


def finished_future():
    future = Future()
    future.set_result(0)
    return future


def fail(view):
    raise KeyError


BLOCKING_CALLS = {
    "asnumpy": lambda x: (x + 1).asnumpy(),
    "item": lambda x: x.sum().item(),
    "repr": lambda x: repr(x[0]),
    "pickle": pickle.dumps,
    "DLPack": lambda x: np.from_dlpack(x.as_in_context(mx.cpu())),
    "reference": lambda x: nd.dot(x, x).wait_to_read(),
    "wait": lambda x: engine.wait(x, timeout=DEADLINE),
    "waitall": lambda x: nd.waitall(),
    "late error": lambda x: swallowing(IndexError, lambda: failing().wait_to_read()),
    "result": lambda x: engine.push(len, [x]).result(),
    "overlapping result": lambda x: engine.push(np.add, [y := x + 0], [y]).exception(DEADLINE),
    "returned Future": lambda x: engine.push(lambda _: finished_future(), [x]).result(),
    "failed result": lambda x: swallowing(KeyError, lambda: engine.push(fail, [x]).result()),
    "callback": lambda x: engine.push(len, [x]).add_done_callback(id),
    "save": lambda x: nd.save(os.devnull, x),
}


@pytest.mark.not_under_tsan(reason="it is a long sweep")
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # between `open` and its `with`
@pytest.mark.parametrize("mode", [nullcontext, engine.sync])
@pytest.mark.parametrize("name", BLOCKING_CALLS)
def test_an_interrupt_at_any_point_of_a_blocking_call_leaves_nothing_stuck(name, mode):
    def work():
        with mode():
            BLOCKING_CALLS[name](x)

    x = nd.ones(2, dtype="int32")
    work()
    for interrupt in every_interrupt():
        interrupt(work)
        assert _core.wait_until_idle(DEADLINE), f"stuck after point {interrupt.point}"
        with suppress(IndexError, KeyError, KeyboardInterrupt, mx.PlaitError):
            nd.waitall()  # the failure that the call did not get to raise
        assert not _core.is_sync()
        x += 0
        assert engine.push(np.sum, [x]).result(DEADLINE) == 2


@pytest.mark.parametrize(
    "call",
    [("result",), ("exception", DEADLINE), ("done",), ("add_done_callback", id), ("cancel",)],
)
def test_an_interrupt_at_any_point_of_using_a_running_future_leaves_its_task_free(call):
    for interrupt in every_interrupt():
        with Gate() as gate:
            told = Future()
            gate.future.add_done_callback(told.set_result)
            opener = in_thread(open_when_awaited, gate)
            interrupt(partial(methodcaller(*call), gate.future))
        assert in_thread(gate.future.result).result(DEADLINE) is None
        assert (told.result(DEADLINE), opener.result(DEADLINE)) == (gate.future, None)


def open_when_awaited(gate):
    until(lambda: gate.future.done() or False in gate.future._listeners.copy().values())
    gate.open()


@pytest.mark.not_under_tsan(reason="it cannot start threads after a fork")
def test_an_interrupt_at_any_point_of_starting_a_thread_leaves_a_thread_that_works():
    run_script("""
        from interrupting import every_interrupt
        for interrupt in every_interrupt():
            if (child := os.fork()) == 0:
                was_sent = interrupt(lambda: engine.push(int))
                os._exit(was_sent + 2 * (engine.push(int).result(DEADLINE) == 0))
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status in (2, 3), interrupt.point
            interrupt.was_sent = status == 3
    """)
