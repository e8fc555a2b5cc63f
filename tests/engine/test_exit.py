"""P8: exit finishes queued work, and reports failures that nobody raised."""

import signal
import sys

import pytest
from support import run_script


def test_exit_finishes_queued_work_and_its_callbacks():
    result = run_script("""
        import atexit
        x = nd.ones(1 << 20)
        atexit.register(Gate(writes=[x]).open)  # runs just before Plait's own hook
        for _ in range(30):
            x = x + 1
        future = engine.push(lambda view: print(view[-1]), reads=[x.astype("int32") ** 2])
        future.add_done_callback(lambda _: print(x[0].item()))
    """)
    assert (result.stdout, result.stderr) == ("961\n31.0\n", "")


def test_later_exit_hooks_run_in_sync_mode():
    result = run_script(
        """
        def hook():
            print((nd.ones(1 << 20) * 2).sum().item(), engine.stats()["pending"])
            print(engine.push(threading.current_thread).result(0).name)
            try:
                failing()
            except IndexError:
                print("raised at the call")
        """,
        before_import="import atexit; atexit.register(lambda: hook())",
    )
    assert result.stdout == "2097152.0 0\nMainThread\nraised at the call\n"


def test_work_is_done_where_no_thread_can_be_started():
    """As in an exit hook on Python 3.12."""
    result = run_script("""
        def refuse(thread):
            raise RuntimeError("can't create new thread at interpreter shutdown")
        threading.Thread.start = refuse
        x = nd.arange(3, dtype="int32") ** 2
        print(engine.push(len, [x]).result(DEADLINE), x.tolist())
        try:
            failing().wait_to_read()
        except IndexError:
            print("raised")
    """)
    assert (result.stdout, result.stderr) == ("3 [0, 1, 4]\nraised\n", "")


def test_a_closure_first_pushed_by_an_earlier_exit_hook_runs():
    result = run_script("import atexit; atexit.register(engine.push, lambda: print('ran'))")
    assert result.stdout == "ran\n"


def test_unraised_failures_are_printed_and_fail_the_process():
    result = run_script("failing(); engine.push(lambda: {}['key']); print('end')", status=1)
    assert result.stdout == "end\n"
    assert "2 failures were never raised" in result.stderr
    assert "gather_nd: index 9 is out of range" in result.stderr
    assert "KeyError: 'key'" in result.stderr


def test_a_hundred_are_printed_in_full_and_the_rest_counted():
    result = run_script("[failing() for _ in range(105)]", status=1)
    assert result.stderr.count("index 9 is out of range") == 100
    assert result.stderr.endswith("... and 5 more\n")


def test_the_programs_own_failing_status_is_kept():
    assert "never raised" in run_script("failing(); sys.exit(3)", status=3).stderr


def test_a_failure_raised_by_a_late_hook_is_not_reported_again():
    result = run_script(
        """
        bad = failing()
        def hook():
            try:
                bad.asnumpy()
            except IndexError:
                print("caught")
        """,
        before_import="import atexit; atexit.register(lambda: hook())",
    )
    assert (result.stdout, result.stderr) == ("caught\n", "")


@pytest.mark.parametrize(
    "work",
    [
        "nd.dot(x, x).asnumpy()",
        "x.__iadd__(1)",
        "(x.astype('int32') ** 2).wait_to_read()",
        "engine.push(np.sum, [x]).result()",
        "nd.ones(next(sizes))",
    ],
)
def test_daemon_threads_may_still_be_at_work(work):
    result = run_script(f"""
        import itertools
        x, sizes, started = nd.ones((300, 300)), itertools.count(), threading.Semaphore(0)
        def loop():
            while True:
                {work}
                started.release()
        for _ in range(3):
            threading.Thread(target=loop, daemon=True).start()
        for _ in range(20):
            assert started.acquire(timeout=DEADLINE)
    """)
    assert result.stderr == ""


@pytest.mark.not_under_tsan(reason="its own thread keeps waking")
def test_an_idle_engine_has_every_thread_asleep():
    run_script("""
        from pathlib import Path
        x = nd.ones(1 << 22, dtype="int32")
        with Gate(writes=[x]):
            engine.push(len, [x ** 2])
        nd.waitall()

        def others():
            tasks = [t for t in Path("/proc/self/task").iterdir() if int(t.name) != os.getpid()]
            return [(task / "status").read_text() for task in tasks]

        def all_sleep_on():  # the status holds each thread's count of context switches
            before = others()
            threading.Event().wait(0.3)
            switches = lambda statuses: [s[s.index("voluntary") :] for s in statuses]
            return switches(before) == switches(others()) and all("sleeping" in s for s in before)

        assert any("plait-worker" in status for status in others())
        until(all_sleep_on)
    """)


STARTS_NO_THREAD_AT_EXIT = (3, 12) <= sys.version_info < (3, 12, 3)


@pytest.mark.not_under_tsan(reason="it cannot start threads after a fork")
@pytest.mark.skipif(STARTS_NO_THREAD_AT_EXIT, reason="executors need new threads")
@pytest.mark.parametrize("executor", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
@pytest.mark.parametrize("made", ["and used", "but unused", "by the closure"])
def test_closures_and_callbacks_queued_at_exit_can_use_executors(executor, made):
    result = run_script(f"""
        import concurrent.futures, contextlib, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # of a fork with threads
        make = lambda: concurrent.futures.{executor}(1)
        pool, variable = make() if {made != "by the closure"} else None, engine.Var()
        if {made == "and used"}:
            pool.submit(int).result()
        def save(*_):
            # Python's own exit hook races with a process pool that is dropped while it is open.
            with contextlib.nullcontext(pool) if pool else make() as executor:
                return executor.submit(print, "saved", flush=True).result()
        engine.push(until_a_thread_waits, writes=[variable])
        engine.push(save, writes=[variable]).add_done_callback(save)
    """)
    assert (result.stdout, result.stderr) == ("saved\nsaved\n", "")


@pytest.mark.skipif(STARTS_NO_THREAD_AT_EXIT, reason="closures need new threads")
def test_executors_stay_open_for_the_tasks_that_callbacks_queue_at_exit():
    result = run_script("""
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        def save(step):
            until_a_thread_waits()
            print(step, flush=True)
        def queue(step):
            future = engine.push(lambda: pool.submit(save, step))
            if step < 4:
                future.add_done_callback(lambda _: queue(step + 1))
        queue(0)
    """)
    assert (result.stdout.split(), result.stderr) == (list("01234"), "")


def test_a_postponed_exit_hook_that_raises_does_not_stop_the_others():
    result = run_script("""
        threading._register_atexit(lambda: 1 / 0)
        engine._exit.after_shut_down.extend([lambda: print("last"), lambda: print("first")])
        engine.push(until_a_thread_waits)
    """)
    assert result.stdout == "first\nlast\n"
    assert "ZeroDivisionError" in result.stderr


def test_a_long_wait_is_announced():
    result = run_script("""
        engine._exit.NOTICE_SECONDS = 0
        engine._exit._announce_wait = lambda say=engine._exit._announce_wait: (say(), gate.open())
        gate = Gate(name="checkpoint")
    """)
    assert result.stderr.startswith(
        "plait: waiting for 1 queued task before exit. The oldest is 'checkpoint', from "
    )


@pytest.mark.parametrize("has_thread_to_join", [False, True])
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("in_thread(lambda: (until_a_thread_waits(), os.kill(os.getpid(), signal.SIGINT)))", 1),
    ],
    ids=["in the script", "in the wait at exit"],
)
def test_ctrl_c_drops_queued_work_and_says_so(ending, status, has_thread_to_join):
    result = run_script(
        f"""
        import signal
        from concurrent.futures import ThreadPoolExecutor
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if {has_thread_to_join}:
            pool = ThreadPoolExecutor()
            pool.submit(int)
        x = nd.ones(2)
        nd.waitall()
        Gate(writes=[x]).wait_until_entered()
        x += 1
        {ending}
        """,
        status=status,
    )
    assert result.stderr.endswith("plait: interrupted, so 2 queued tasks were dropped\n")


def test_ctrl_c_with_nothing_queued_adds_no_message():
    result = run_script("nd.ones(2); nd.waitall(); raise KeyboardInterrupt", status=-signal.SIGINT)
    assert "plait:" not in result.stderr


def test_an_earlier_interrupt_at_a_prompt_drops_nothing():
    result = run_script("""
        sys.ps1, sys.last_value = ">>> ", KeyboardInterrupt()
        engine.push(lambda: (until_a_thread_waits(), print("finished")))
    """)
    assert result.stdout == "finished\n"
