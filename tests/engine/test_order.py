"""P1: conflicting tasks run in order, others may overlap, and the engine adds no deadlock."""

import threading
from contextlib import ExitStack

import numpy as np
import pytest
from support import DEADLINE, Gate, in_thread, run_script, until

from plait import _core, engine, nd
from plait.engine._settings import settings

CLOSURE_THREADS = max(16, 2 * settings.threads)


def is_finished(variable):
    try:
        engine.wait(variable, timeout=0)
    except TimeoutError:
        return False
    return True


@pytest.mark.parametrize(
    ("first", "second"), [("writes", "reads"), ("reads", "writes"), ("writes", "writes")]
)
def test_conflicting_closures_run_in_order(first, second):
    variable = engine.Var()
    with Gate(**{first: [variable]}) as gate:
        later = engine.push(gate.future.done, **{second: [variable]}, priority=1)
        engine.push(lambda: None).result(DEADLINE)  # less urgent, so `later` had its chance
        assert not later.done()
    assert later.result(DEADLINE) is True


def test_an_operator_waits_for_the_writer_of_its_input(either_path):
    x, go = nd.zeros(4), engine.Var()
    with Gate(writes=[go]):
        engine.push(lambda view: view.fill(5), reads=[go], writes=[x])
        y = x + 1
        assert not is_finished(y)
    assert y.tolist() == [6] * 4


def test_an_operator_waits_for_the_readers_of_its_output(either_path):
    x, go = nd.zeros(4), engine.Var()
    with Gate(writes=[go]):
        seen = engine.push(np.copy, reads=[go, x])
        x[1:3] += 1
    assert seen.result(DEADLINE).tolist() == [0] * 4
    assert x.tolist() == [0, 1, 1, 0]


def test_an_overwrite_waits_for_the_previous_write(either_path):
    x, go = nd.zeros(4), engine.Var()
    with Gate(writes=[go]):
        engine.push(lambda view: view.fill(5), reads=[go], writes=[x])
        x[:] = 7
    assert x.tolist() == [7] * 4


def test_readers_of_one_array_overlap():
    x, meeting = nd.ones(3), threading.Barrier(2, timeout=DEADLINE)
    both = [engine.push(lambda _: meeting.wait(), reads=[x]) for _ in range(2)]
    assert sorted(future.result(DEADLINE) for future in both) == [0, 1]


def test_a_reader_does_not_overtake_a_waiting_writer():
    x = nd.zeros(1)
    x.wait_to_read()
    with Gate(reads=[x]):
        assert (x + 1).item() == 1
        x += 10
        y = x + 1
        assert not is_finished(y)
    assert y.item() == 11


def test_blocked_closures_stall_no_kernel():
    with ExitStack() as gates:
        for _ in range(CLOSURE_THREADS + 5):
            gates.enter_context(Gate())
        total = nd.ones(1 << 20).sum()
        engine.wait(total, timeout=DEADLINE)
        assert total.item() == 1 << 20


def test_a_variable_may_be_named_more_than_once():
    x, variable = nd.ones(4), engine.Var()
    with Gate(writes=[variable]):
        views = engine.push(lambda *views: len(views), [x, x[:2], variable], [x, variable, x[2:]])
    assert views.result(DEADLINE) == 4


def test_tasks_join_their_variables_atomically(either_path):
    """If they did not, `a += b` and `b += a` would soon each wait for the other."""
    a, b = nd.ones(8, dtype="int64"), nd.ones(8, dtype="int64")
    count = nd.zeros(8, dtype="int64")
    start = threading.Barrier(4, timeout=DEADLINE)

    def add(target, source):
        start.wait()
        for _ in range(3000):
            target += source
            nd.add(count, 1, out=count)

    threads = [in_thread(add, *pair) for pair in [(a, b), (b, a)] * 2]
    for thread in threads:
        thread.result(DEADLINE)
    assert count.tolist() == [12_000] * 8
    assert len(set(a.tolist())) == len(set(b.tolist())) == 1


def test_a_read_is_not_torn_by_writes_from_another_thread():
    x, stop = nd.zeros(1 << 19), threading.Event()

    def write():
        while not stop.is_set():
            nd.add(x, 1, out=x).wait_to_read()

    writer = in_thread(write)
    try:
        for _ in range(50):
            values = x.asnumpy()
            assert values.min() == values.max()
    finally:
        stop.set()
    writer.result(DEADLINE)


def test_ready_closures_start_by_priority_and_then_by_age():
    order = []
    with ExitStack() as stack:
        gates = [stack.enter_context(Gate()).wait_until_entered() for _ in range(CLOSURE_THREADS)]
        futures = [
            engine.push(lambda name=name: order.append(name), priority=priority)
            for name, priority in zip("abcde", [0, 5, -1, 5, 9], strict=True)
        ]
        gates[-1].open()
        for future in futures:
            future.result(DEADLINE)
    assert order == list("ebdac")


def test_the_oldest_task_gets_a_thread_when_urgent_ones_hold_them_all():
    variable = engine.Var()
    first = Gate(writes=[variable])
    oldest = engine.push(lambda: "ran", reads=[variable], priority=-9)
    with ExitStack() as stack, first:
        urgent = [stack.enter_context(Gate(priority=9)) for _ in range(CLOSURE_THREADS + 3)]
        urgent[CLOSURE_THREADS - 2].wait_until_entered()
        first.open()
        assert oldest.result(DEADLINE) == "ran"


def test_a_large_operator_is_shared_out_and_a_small_one_runs_inline():
    x = nd.ones(4)
    x.wait_to_read()
    before = engine.stats()
    x + x
    large = nd.ones(1 << 22)
    engine.wait(large, timeout=DEADLINE)  # with a timeout, this thread does not help
    after = engine.stats()
    assert after["inline"] - before["inline"] == 1
    assert after["on_workers"] - before["on_workers"] == 1


def test_kernels_run_while_another_thread_keeps_the_gil():
    run_script("""
        sys.setswitchinterval(1000)
        x = nd.ones(1 << 20)
        for _ in range(20):
            x = x + 1
        deadline = time.monotonic() + DEADLINE
        while engine.stats()["pending"]:
            assert time.monotonic() < deadline
        assert x[0].item() == 21
    """)


def test_an_operator_written_in_python_runs_behind_a_gate_with_no_waiter():
    x = nd.array([2, 3], dtype="int32")
    before = engine.stats()["references"]
    with Gate(writes=[x]):
        result = engine.push(np.copy, reads=[x**3])
    assert result.result(DEADLINE).tolist() == [8, 27]
    until(lambda: engine.stats()["references"] == before + 1)


def test_long_queues_do_not_recurse():
    x, y = nd.zeros(1), nd.zeros(1)
    with Gate(writes=[x]):
        for _ in range(50_000):
            y += x + 1
    assert y.item() == 50_000


@pytest.mark.parametrize("threads", [1, 4])
def test_random_programs_match_numpy(rng, either_path, threads):
    def play(seed):
        random = np.random.default_rng(seed)
        size = 30_000
        expected = [random.integers(9, size=size) for _ in range(4)]
        arrays = [nd.array(values, dtype="int64") for values in expected]
        for _ in range(250):
            a, b, c = random.integers(4, size=3)
            length = int(random.choice([3, 500, size - 5]))
            to, source = (slice(at, at + length) for at in random.integers(5, size=2))
            action = random.integers(4)
            if action == 3:
                engine.push(
                    lambda a, out: np.subtract(out, a, out=out),
                    reads=[arrays[b][source]],
                    writes=[arrays[a][to]],
                )
                expected[a][to] -= expected[b][source]
                continue
            for each in (expected, arrays):
                if action == 0:
                    each[a] = each[b] + each[c]
                elif action == 1:
                    each[a][to] += each[b][source]
                else:
                    each[a][to] = each[b][source] * 3
        return all(np.array_equal(a.asnumpy(), e) for a, e in zip(arrays, expected, strict=True))

    players = [in_thread(play, seed) for seed in rng.integers(2**31, size=threads)]
    assert all(player.result(DEADLINE) for player in players)


def test_an_array_is_wholly_free_as_soon_as_its_write_is_seen_to_be_over():
    """No gate fits inside a task's last steps, so the wait is swept across them."""
    x, inline_limit = nd.ones(1), _core.swap_inline_limit(-1)
    try:
        for attempt in range(30_000):
            y = x + 1
            sum(range(attempt % 600))
            y.wait_to_read()
            assert _core.expose(y)[0] == 2  # as `asnumpy` does, and only a free array allows it
    finally:
        _core.swap_inline_limit(inline_limit)


def test_ready_kernels_start_oldest_first_in_whatever_order_they_became_ready(rng):
    run_script(
        f"""
        from plait.engine._trace import tracing
        mx._core.swap_inline_limit(-1)
        arrays = [nd.ones(1) for _ in range(60)]
        nd.waitall()
        with tracing() as trace:
            with Gate(writes=[arrays[i] for i in {rng.permutation(60).tolist()}]):
                results = [each + 1 for each in arrays]
            until(lambda: engine.stats()["pending"] == 0)
        started = [task.started for task in trace.tasks()[1:]]
        assert len(started) == 60 and started == sorted(started)
        """,
        PLAIT_NUM_THREADS="1",
    )


def test_short_tasks_that_are_taken_together_succeed_or_fail_separately(rng):
    data, places = nd.arange(3), rng.integers(5, size=200).tolist()
    indices = [nd.array([[place]]) for place in places]
    with Gate(writes=[data]):
        results = [nd.gather_nd(data, index) + 1 for index in indices]
    for place, result in zip(places, results, strict=True):
        if place < 3:
            assert result.item() == place + 1
        else:
            with pytest.raises(IndexError, match=f"index {place} "):
                result.item()


def test_dropped_arrays_and_scratch_are_back_in_the_pool_when_a_wait_ends():
    x = nd.ones((300, 300))
    nd.waitall()
    before = engine.stats()["bytes_in_use"]
    for _ in range(200):
        with Gate(writes=[x]):
            for rows in 2, 20, 300:
                nd.sort(x[:rows].T)
        nd.waitall()
        assert engine.stats()["bytes_in_use"] <= before
