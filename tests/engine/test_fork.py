"""P8: fork is safe at any moment."""

import textwrap

import pytest
from support import run_script

pytestmark = pytest.mark.not_under_tsan(reason="it cannot start threads after a fork")

FORK = """
import signal, traceback, warnings
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)

def in_child(check):
    pid = os.fork()
    if pid == 0:
        signal.alarm(DEADLINE)
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

def error_of(read):
    try:
        read()
    except Exception as error:
        return str(error)
"""


def run_forking(body, **options):
    return run_script(FORK + textwrap.dedent(body), **options)


def test_the_child_finishes_the_kernels_that_were_queued_or_running():
    run_forking("""
        x, identity = nd.zeros((400, 400)), nd.array(np.eye(400))
        for round in range(1, 21):
            for _ in range(5):
                x += 1
                x = nd.dot(x, identity)
            def check():
                assert (x.asnumpy() == 5 * round).all()
                assert engine.push(np.max, [x * 2]).result(DEADLINE) == 10 * round
            in_child(check)
        assert (x.asnumpy() == 100).all()
    """)


def test_fork_does_not_wait_for_closures_and_the_child_sees_them_failed():
    result = run_forking("""
        x, y, read = nd.zeros(1), nd.zeros(1), nd.ones(1)
        with Gate(reads=[read], writes=[x]).wait_until_entered() as gate:
            queued = engine.push(lambda a, out: print("ran", flush=True), [x], [y])
            derived = x + 1
            def check():
                reads = [array.asnumpy for array in (x, y, derived)]
                for fails in (*reads, gate.future.result, queued.result):
                    assert "forked before this closure finished" in error_of(fails)
                nd.waitall()
                read[:] += 1
                x[:] = 5
                assert (x + read).item() == 7
            in_child(check)
        assert derived.item() == 1
    """)
    assert result.stdout == "ran\n"


def test_a_child_answers_for_its_own_failures_only():
    result = run_forking("""
        bad = failing(7)
        for own_failure in (False, True):
            if (pid := os.fork()) == 0:
                if own_failure:
                    failing(8)
                sys.exit()
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == own_failure
        in_child(lambda: error_of(bad.asnumpy).index("index 7"))
        assert "index 7" in error_of(nd.waitall)
    """)
    assert "index 8" in result.stderr
    assert "index 7" not in result.stderr


def test_fork_while_other_threads_submit_wait_and_run_python_operators():
    run_forking("""
        stop = threading.Event()
        counts = [nd.zeros(50_000, dtype="int64") for _ in range(3)]
        def churn(count):
            while not stop.is_set():
                count += 1
                count **= 1
                engine.push(len, [count])
                with engine.sync():
                    count += 1
        def check():
            nd.waitall()
            for count in counts:
                assert len(set(count.asnumpy().tolist())) == 1
            assert engine.stats()["pending"] == 0
        threads = [in_thread(churn, count) for count in counts]
        for _ in range(40):
            in_child(check)
        stop.set()
        for thread in threads:
            thread.result(DEADLINE)
    """)


def test_a_closure_may_fork_and_its_child_may_use_the_engine():
    run_forking("""
        x = nd.ones(1)
        def check():
            assert nd.ones(1 << 20).sum().item() == 1 << 20
            assert "forked" in error_of(x.asnumpy)
        engine.push(lambda _: in_child(check), writes=[x]).result(DEADLINE)
        assert x.item() == 1
    """)


def test_a_multiprocessing_child_finishes_its_work_and_reports_its_failures():
    result = run_forking("""
        import multiprocessing
        def queue_work():
            x = nd.ones(1 << 22)
            for _ in range(20):
                x = x + 1
            engine.push(lambda view: print(view[0], flush=True), [x])
        def fail_with_own_status():
            failing()
            sys.exit(3)
        for target, status in [(queue_work, 0), (failing, 1), (fail_with_own_status, 3)]:
            process = multiprocessing.get_context("fork").Process(target=target)
            process.start()
            process.join(DEADLINE)
            assert process.exitcode == status
    """)
    assert result.stdout == "21.0\n"
    assert "1 failure was never raised" in result.stderr


def test_a_failing_multiprocessing_child_still_flushes_its_queues():
    run_forking("""
        import multiprocessing
        context = multiprocessing.get_context("fork")
        queue = context.Queue()
        process = context.Process(target=lambda: (failing(), queue.put(bytes(1 << 20))))
        process.start()
        assert len(in_thread(queue.get).result(DEADLINE)) == 1 << 20
        process.join(DEADLINE)
        assert process.exitcode == 1
    """)


def test_a_closure_whose_result_was_seen_counts_as_finished():
    run_forking("""
        x, variable, resume = nd.zeros(1), engine.Var(), threading.Event()
        with Gate(writes=[variable]):
            future = engine.push(lambda view: view.fill(4), [variable], [x])
            future._done_callbacks.insert(0, lambda _: resume.wait(DEADLINE))  # before it retires
        future.result(DEADLINE)
        def check():
            assert (x.item(), future.result(0)) == (4, None)
        in_child(check)
        resume.set()
    """)
