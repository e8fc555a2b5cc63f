"""P8: fork is safe at any moment."""

import sys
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
        x, resume = nd.zeros(1), threading.Event()
        with Gate(writes=[x]):
            future = engine.push(lambda view: view.fill(4), writes=[x])
            future._listen(lambda: resume.wait(DEADLINE))  # holds its thread just after the end
        until(future.done)
        def check():
            assert (x.item(), future.result(0)) == (4, None)
        in_child(check)
        resume.set()
    """)


QUEUE_THREE_CHAINS = """
        places = ("inline", "on_workers", "on_waiters", "references")
        count_done = lambda: sum(engine.stats()[place] for place in places)
        chains = [nd.zeros(50_000, dtype="int32") for _ in range(3)]
        shared = nd.ones(50_000, dtype="int32")
        rows = nd.zeros((4, 50_000), dtype="int32")
        nd.waitall()
        gate = Gate(reads=[*chains, *rows])  # in a child it is gone, and has failed nothing
        for _ in range(10):
            for chain in chains:
                chain += shared
                chain **= 1
        for i in range(4):
            rows[i] += i
"""


@pytest.mark.parametrize(
    ("use", "tasks"),
    [
        ("(nd.ones(50_000) + 1).wait_to_read()", 2),
        ("(shared + 1).wait_to_read()", 1),
        ("chains[1].wait_to_read()", 20),
        ("(chains[0] + chains[2]).wait_to_read()", 41),
        ("engine.push(len, [chains[0]]).result(DEADLINE)", 20),
        ("nd.waitall()", 64),
    ],
)
def test_a_child_runs_only_the_inherited_tasks_that_it_needs(use, tasks):
    run_forking(f"""{QUEUE_THREE_CHAINS}
        def check():
            before = count_done()
            {use}
            assert mx._core.wait_until_idle(DEADLINE)  # as at exit
            assert count_done() - before == {tasks}
            shared[:] = 0
            assert [chain[-1].item() for chain in chains] == [10] * 3
            assert [row[0].item() for row in rows] == [0, 1, 2, 3]
        with gate:
            in_child(check)
    """)


def test_a_full_inherited_backlog_does_not_hold_up_the_child():
    run_forking(
        """
        x, block = nd.zeros(2**18), np.ones(2**18, "float32")
        def check():
            total = nd.zeros(2**18)
            for _ in range(20):
                total += nd.array(block)
            assert total[0].item() == 20
            assert engine.stats()["pending"] >= 2
        with Gate(reads=[x]):
            in_thread(lambda: [x.__iadd__(nd.array(block)) for _ in range(20)])
            until(lambda: engine.stats()["slowed"])
            in_child(check)
        """,
        PLAIT_BACKLOG_MB="4",
    )


def run_in_multiprocessing_child(target, status):
    return run_forking(f"""
        import multiprocessing
        x = nd.zeros(2)
        def idle():
            before = engine.stats()["pending"]
            engine._exit.after_shut_down.append(lambda: print(before - engine.stats()["pending"]))
        def interrupted():
            Gate().wait_until_entered()
            raise KeyboardInterrupt
        with Gate(reads=[x]):
            x += 1
            process = multiprocessing.get_context("fork").Process(target={target})
            process.start()
            process.join(DEADLINE)
            assert process.exitcode == {status}
    """)


def test_a_multiprocessing_child_leaves_inherited_work_alone():
    assert run_in_multiprocessing_child("idle", 0).stdout == "0\n"


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="a limit: Python has forgotten it by then")
def test_a_multiprocessing_child_stops_at_ctrl_c():
    result = run_in_multiprocessing_child("interrupted", 1)
    assert "interrupted, so 1 queued task was dropped" in result.stderr


def test_a_failed_array_crosses_a_pool_as_a_failed_array():
    run_forking("""
        import multiprocessing, pickle
        import plait.np
        class Unpicklable(Exception):
            def __init__(self, *, code):
                super().__init__(f"code {code}")
        def fail(view):
            raise Unpicklable(code=3)
        def spoilt():
            engine.push(fail, writes=[x := plait.np.zeros((2, 3))])
            return {"x": x}
        with multiprocessing.get_context("fork").Pool(1) as pool:
            bad = pool.apply_async(failing, (7,)).get(DEADLINE)
            assert "index 7" in error_of(bad.asnumpy)
            assert "index 7" in error_of(lambda: pool.apply_async(float, (bad,)).get(DEADLINE))
            assert "index 7" in error_of(lambda: pickle.dumps(bad))
            x = pool.apply_async(spoilt).get(DEADLINE)["x"]
            assert (type(x), x.shape) == (plait.np.ndarray, (2, 3))
            assert "Unpicklable: code 3" in error_of(x.tolist)
    """)


def test_a_failed_array_is_refused_inside_a_closure_like_any_other():
    run_script("""
        import multiprocessing
        def fail(view):
            raise RuntimeError("planted")
        receiver, sender = multiprocessing.Pipe(duplex=False)
        engine.push(fail, writes=[x := nd.zeros(1000)])
        sender.send(x)
        assert "inside" in str(engine.push(receiver.recv).exception(DEADLINE))
    """)


def test_a_worker_does_not_follow_a_chain_into_tasks_that_the_child_does_not_need():
    run_forking("""
        chains = [[nd.ones(500_000)], [nd.ones(500_000)]]
        nd.waitall()
        def check():
            total = chains[0][4] + chains[1][40]
            until(lambda: engine.stats()["pending"] <= 2 * 51 - 5 - 41)
            assert mx._core.wait_until_idle(DEADLINE)
            assert engine.stats()["pending"] == 2 * 51 - 5 - 41
            nd.waitall()
            assert (total[0].item(), chains[0][50][0].item()) == (48, 52)
        with Gate(reads=[chain[0] for chain in chains]):
            for chain in chains:
                chain[0] += 1
                for _ in range(50):
                    chain.append(chain[-1] + 1)
            in_child(check)
    """)


def test_a_child_runs_a_reference_that_its_submitter_was_running():
    run_forking("""
        from plait.ops.core.declaration import declare
        from plait.ops.core.plans import Plan
        from plait.ops.core.specs import Output, Spec
        from plait.ops.dispatch.binding import bind
        parent, entered, leave = os.getpid(), threading.Event(), threading.Event()
        @declare(list)
        def held(data: Spec) -> Plan:
            "Blocks in the parent."
            def reference(xp, data):
                entered.set()
                assert os.getpid() != parent or leave.wait(DEADLINE)
                return data + 1
            return Plan([data], [Output(data.shape, data.dtype)], reference)
        x = nd.ones(2)
        submitter = in_thread(lambda: bind(held, nd.NDArray)(x, out=x))
        assert entered.wait(DEADLINE)
        def check():
            assert engine.push(np.sum, [x]).result(DEADLINE) == 4
        in_child(check)
        leave.set()
        submitter.result(DEADLINE)
    """)


def test_the_oldest_closure_of_a_child_gets_a_thread_when_all_are_taken():
    run_forking(
        """
        from concurrent.futures import Future
        x = nd.ones(2)
        def check():
            variable, first = engine.Var(), Future()
            engine.push(lambda: first, writes=[variable])
            second = engine.push(int, writes=[variable])
            gates = [Gate().wait_until_entered() for _ in range(16)]
            first.set_result(None)
            assert second.result(DEADLINE) == 0
        with Gate(reads=[x]):
            x += 1
            in_child(check)
        """,
        PLAIT_NUM_THREADS="2",
    )


def test_a_fork_while_a_closures_views_are_compared_blocks_no_closure_of_the_child():
    run_forking("""
        from plait.engine import _views
        bounds, children = _views._bounds, []
        def check():
            _views._bounds = bounds
            assert engine.push(np.copy, [nd.ones(1)]).result(DEADLINE) == 1
        _views._bounds = lambda view: children.append(in_child(check)) or bounds(view)
        assert engine.push(np.copy, [nd.ones(1)]).result(DEADLINE) == 1
        assert children
    """)
