"""P6: a loop that never waits uses bounded memory."""

import pytest
from support import run_script

MB = 2**20


@pytest.mark.parametrize(
    "submit",
    [
        "total.__iadd__(nd.array(block))",
        "total.__iadd__(nd.ones(block.shape) * 1)",
        "engine.push(lambda a, out: np.add(a, out, out=out), [nd.array(block)], [total])",
    ],
)
def test_a_producer_is_slowed_at_the_limit_and_then_resumes(submit):
    run_script(
        f"""
        block = np.ones({MB // 4}, "float32")
        total, submitted = nd.zeros(block.shape), []
        def produce():
            for i in range(100):
                {submit}
                submitted.append(i)
        with Gate(writes=[total]):
            producer = in_thread(produce)
            # On a GPU it is slowed for a moment sooner, by work that is still in flight.
            until(lambda: len(submitted) >= 3)
            until(lambda: engine.stats()["slowed"] and engine.stats()["pending"] <= 10)
            assert len(submitted) <= 9, submitted
            assert engine.stats()["bytes_in_use"] <= 12 * {MB}
        producer.result(DEADLINE)
        assert total[0].item() == 100
        nd.waitall()
        assert engine.stats()["backlog_bytes"] == 0
        """,
        PLAIT_BACKLOG_MB="8",
    )


@pytest.mark.parametrize("submit", ["x.__iadd__(1)", "engine.push(len, [x])"])
def test_tasks_count_even_if_they_hold_no_memory(submit):
    run_script(
        f"""
        x = nd.zeros(1)
        with Gate(writes=[x]):
            producer = in_thread(lambda: [{submit} for _ in range(10_000)])
            until_a_thread_waits()
            assert engine.stats()["pending"] < 5_000
        producer.result(DEADLINE)
        """,
        PLAIT_BACKLOG_MB="1",
    )


def test_the_scratch_of_a_queued_task_counts():
    run_script(
        f"""
        x = nd.ones((513, 512))
        nd.waitall()  # on a GPU, that task counts for as much until it retires
        with Gate(writes=[x]):
            before = engine.stats()["backlog_bytes"]
            x[1:] += x[:-1]  # the overlapping input is copied first
            assert engine.stats()["backlog_bytes"] - before >= {MB}
        """
    )


def test_arrays_that_the_user_still_holds_do_not_count():
    run_script(
        f"""
        weights = nd.zeros({8 * MB})
        with Gate(writes=[weights]):
            for _ in range(10):
                weights += 1
            assert engine.stats()["slowed"] == 0
        """,
        PLAIT_BACKLOG_MB="1",
    )


def test_temporaries_larger_than_the_limit_still_get_through():
    run_script(
        f"assert (nd.ones({4 * MB}) * 2 + 1).sum().item() == {12 * MB}", PLAIT_BACKLOG_MB="1"
    )


@pytest.mark.parametrize(
    "trigger",
    [
        "type('Doomed', (), {'__del__': __del__})()",
        "weakref.finalize(set(), submit)",
        "future = Future(); future.add_done_callback(submit); future.set_result(0)",
        "other.future.add_done_callback(submit); other.open()",
    ],
)
def test_callbacks_and_finalisers_are_never_slowed(trigger):
    run_script(
        f"""
        import weakref
        from concurrent.futures import Future
        x, other, submitted = nd.zeros(1), Gate(), threading.Event()
        def submit(*_):
            for _ in range(10_000):
                x.__iadd__(1)
            submitted.set()
        def __del__(self):
            submit()
        with Gate(writes=[x]), other:
            {trigger}
            assert submitted.wait(DEADLINE)
            assert engine.stats()["backlog_bytes"] > {MB}
        assert x.item() == 10_000
        """,
        PLAIT_BACKLOG_MB="1",
    )


@pytest.mark.not_under_tsan(reason="its shadow memory multiplies the peak")
def test_peak_memory_of_a_loop_that_never_waits():
    run_script(
        f"""
        from support import peak_memory as peak
        before, total = peak(), nd.zeros(1)
        for i in range(400):  # gigabytes in all, of ever different sizes
            total += nd.exp(nd.array(np.zeros({MB} + 3001 * i, "float32")))[:5].sum()
        assert total.item() == 2000
        assert peak() - before < 200 * {MB}, (peak() - before) / {MB}
        nd.waitall()
        assert engine.stats()["bytes_in_use"] == 0
        """,
        PLAIT_BACKLOG_MB="16",
    )


def test_the_pool_reuses_blocks_and_keeps_only_so_many():
    run_script(
        f"""
        for _ in range(20):
            nd.ones({MB}).wait_to_read()
        assert engine.stats()["bytes_cached"] == {4 * MB}
        nd.ones({32 * MB}).wait_to_read()
        assert engine.stats()["bytes_cached"] == {4 * MB}
        """,
        PLAIT_BACKLOG_MB="16",
    )


def test_work_that_the_backlog_waits_for_is_not_held_back_by_it():
    run_script(
        f"""
        x, unrelated = nd.zeros({MB}), nd.ones({MB})
        unrelated.wait_to_read()
        def load():
            until_a_thread_waits()
            return (nd.tanh(unrelated * 0) + 2).asnumpy()[0]
        loaded = engine.push(lambda _: in_thread(load), writes=[x])
        for _ in range(10):
            x = x + 1
        assert loaded.result(DEADLINE) == 2
        """,
        PLAIT_BACKLOG_MB="8",
    )
