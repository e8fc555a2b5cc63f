"""P8: exit finishes queued work, and reports failures that nobody raised."""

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


def test_a_closure_queued_at_exit_can_still_use_a_thread_pool():
    result = run_script("""
        from concurrent.futures import ThreadPoolExecutor
        pool, variable = ThreadPoolExecutor(1), engine.Var()
        if (3, 12) <= sys.version_info < (3, 12, 3):  # these start no thread once the script ends
            pool.submit(int)
        engine.push(until_a_thread_waits, writes=[variable])
        engine.push(lambda: pool.submit(print, "saved"), writes=[variable])
    """)
    assert (result.stdout, result.stderr) == ("saved\n", "")


def test_the_search_for_thread_pools_disturbs_no_other_thread():
    """`tuple` of a generator raises SystemError if anything else holds the half-made tuple."""
    result = run_script("""
        from concurrent.futures import ThreadPoolExecutor
        pool, entered = type("Pool", (ThreadPoolExecutor,), {})(1), threading.Event()
        def items():
            entered.set()
            until_a_thread_waits()
            yield pool.submit(str, "whole").result()
        if (3, 12) <= sys.version_info < (3, 12, 3):
            pool.submit(int)
        engine.push(lambda: print(tuple(items())))
        assert entered.wait(DEADLINE)
    """)
    assert (result.stdout, result.stderr) == ("('whole',)\n", "")
