"""Each allocation of the core is refused in turn, by a preloaded allocator."""

import textwrap
from pathlib import Path

import pytest
from small_libraries import build
from support import run_script

WATCH_THE_CORE = """
import ctypes, gc, itertools
allocator = ctypes.CDLL(os.environ["LD_PRELOAD"])
counter = lambda name: ctypes.c_long.in_dll(allocator, name).value
for span, access, *_, path in map(str.split, open("/proc/self/maps")):
    if "x" in access and ("plait/_core" in path or "libstdc++" in path):
        allocator.watch_code(*(ctypes.c_size_t(int(end, 16)) for end in span.split("-")))
"""

# Each defines `work`, which checks its own results.
WORKLOADS = {
    "arrays and scratch": """
        def work():
            x = nd.array(np.ones((300, 300))) + nd.ones(300)
            x += x.T
            assert nd.dot(x[:20], x).asnumpy()[0, 0] == 4800
        """,
    "rows behind a closure": """
        def work():
            x = nd.zeros((4, 200))
            ones = engine.push(lambda view: view.fill(1), writes=[x])
            for i in range(3):
                x[i : i + 2] += 1
            assert x[1, 0].item() == 3
            ones.result()
        """,
    "a fused pass": """
        def work():
            x = nd.ones(200_000)
            kept = x * 2
            x += kept * kept
            assert (x - kept).sum().item() == 600_000
        """,
    "a pass that reuses its input": """
        def work():
            x = nd.ones(200_000) + 1
            x.wait_to_read()
            doubled, x = x * 2, x + 1
            assert (doubled + x).sum().item() == 1_400_000
        """,
    "plans for new sizes": """
        def work():
            mx._core.forget_plans()
            mx._core.swap_first_traced(1)
            assert [nd.ones(size).sum().item() for size in (2, 3)] == [2, 3]
        """,
    "a late failure": """
        def work():
            x, bad = nd.ones(1), failing()
            x += bad + 1
            try:
                x.wait_to_read()
            except IndexError:
                return
            raise AssertionError("the failure was lost")
        """,
    "a backward pass": """
        from plait import autograd
        def work():
            x, b = nd.ones((2, 3)), nd.ones(3)
            x.attach_grad(), b.attach_grad("add")
            with autograd.record():
                y = x * x + b
                y[0] = y[1] * 2
                loss = y.reshape(-1).sum()
                (slope,) = autograd.grad(loss, x, create_graph=True)
            autograd.backward([loss, slope], [None, nd.ones((2, 3))])
            assert (x.grad[1, 0].item(), b.grad[0].item()) == (12, 3)
        """,
    "a new plan, in Python, traced": """
        from plait.engine._trace import Trace
        def work():
            mx._core.forget_plans()
            trace = Trace()
            trace.start()
            x = nd.ones((2, 200), dtype="int32")
            assert nd.dot(x.T, x)[0, 0].item() == 2
            trace.stop()
        """,
}


@pytest.fixture(scope="module")
def run_with_allocator(tmp_path_factory):
    source = Path(__file__).with_name("scarce_allocator.c").read_text()
    library = build(tmp_path_factory.mktemp("allocator") / "libscarce.so", source, "-ldl")

    def run(*parts):
        script = WATCH_THE_CORE + "".join(map(textwrap.dedent, parts))
        return run_script(script, LD_PRELOAD=str(library), PLAIT_NUM_THREADS="2")

    return run


@pytest.mark.parametrize("workload", WORKLOADS)
def test_one_refusal_is_survived_and_full_memory_is_a_memory_error(run_with_allocator, workload):
    run_with_allocator(
        WORKLOADS[workload],
        """
        work()
        mx._core.set_cache_limit(0)  # so that every array needs the allocator
        for inline_limit, stays_full in itertools.product((-1, 4000), (False, True)):
            mx._core.swap_inline_limit(inline_limit)
            for granted in itertools.count():
                allocator.refuse_after(granted, stays_full)
                try:
                    work()
                except MemoryError:
                    assert stays_full, f"allocation {granted} was not tried again"
                allocator.grant_all()
                try:
                    nd.waitall()
                except (MemoryError, IndexError):
                    assert stays_full
                if not counter("refusals"):
                    break
            assert granted >= 3, "the allocator is not in use"
        work()
        nd.waitall(), gc.collect()
        until(lambda: (nd.waitall(), engine.stats()["bytes_in_use"] == 0)[1])
        assert engine.stats()["backlog_bytes"] == 0
        """,
    )


def test_a_call_that_finds_no_memory_for_bookkeeping_waits_and_is_then_refused(run_with_allocator):
    run_with_allocator(
        """
        x, held, accepted = nd.zeros(1), [], 0
        def produce():
            global accepted
            while True:
                held.append(nd.ones(100))
                for _ in range(10):
                    x.__iadd__(1)
                    accepted += 1
        nd.ones(100), x.__iadd__(0)
        with Gate(writes=[x]).wait_until_entered():
            allocator.refuse_after(0, True)
            producer = in_thread(produce)
            until_a_thread_waits()
            before_waiting = accepted
        error = producer.exception(DEADLINE)
        assert isinstance(error, MemoryError) and isinstance(error, mx.PlaitError), error
        assert accepted > before_waiting, "the finished tasks made room"
        held.clear()
        assert x.item() == accepted
        """
    )


def test_loading_blas_changes_neither_the_environment_nor_the_affinity(run_with_allocator):
    run_with_allocator(
        """
        cores, changes = os.sched_getaffinity(0), counter("environment_changes")
        assert nd.dot(nd.ones((2, 2)), nd.ones((2, 2))).sum().item() == 8
        assert (os.sched_getaffinity(0), counter("environment_changes")) == (cores, changes)
        os.environ["ANYTHING"] = "1"
        assert counter("environment_changes") == changes + 1
        """
    )
