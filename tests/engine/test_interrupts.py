"""P8: Ctrl-C ends any wait, and leaves the engine usable."""

import textwrap

import pytest
from support import run_script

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


def test_ctrl_c_ends_the_wait_at_exit():
    result = run_interrupting("""
        Gate().wait_until_entered()
        in_thread(lambda: (until_a_thread_waits(), os.kill(os.getpid(), signal.SIGINT)))
    """)
    assert "KeyboardInterrupt" in result.stderr


def test_a_signal_handler_can_read_what_the_interrupted_call_is_waiting_to_write():
    run_interrupting("""
        x, seen = nd.zeros(1), []
        gate = Gate(writes=[x])
        signal.signal(signal.SIGINT, lambda *_: (gate.open(), seen.append(x.item())))
        interrupted(lambda: in_sync_mode(lambda: engine.push(lambda v: v.fill(7), writes=[x])))
        assert seen == [7]
    """)
