"""A GPU's memory is reused, and comes back."""

import numpy as np
import pytest
from support import run_script, until

import plait as mx
from plait import _core, nd
from plait.engine._trace import unfinished
from plait.engine.gpu.simulator import stalled

MB = 1 << 20


@pytest.fixture
def held(gpu):
    """The bytes that arrays have made the pool take from the driver."""
    at_first = _core.simulator.bytes_allocated(gpu.ordinal)
    return lambda: _core.simulator.bytes_allocated(gpu.ordinal) - at_first


def until_launched():
    """A large element-wise task is held for fusion, and takes memory only when it is launched."""
    until(lambda: all(task.state == "launched" for task in unfinished(1000)))


def test_memory_is_reused_while_the_device_lags(held):
    with stalled():
        x = nd.zeros(MB // 4)
        for _ in range(100):
            x = x + 1
            until_launched()
        assert held() == 2 * MB
    assert x[-1].item() == 100


def test_fresh_and_reused_memory_is_poisoned(gpu):
    assert np.isnan(nd.empty(4).asnumpy()).all()
    nd.ones(4).wait_to_read()
    assert all(np.isnan(nd.empty(4).asnumpy()).all() for _ in range(4))


def test_small_arrays_keep_no_large_allocation_alive(held):
    small = []
    for size in (64 * MB, 48 * MB, 32 * MB):
        nd.empty(size, dtype="uint8").wait_to_read()
        small.append(nd.ones(1000))
    mx.gpu().empty_cache()
    assert held() == 2 * MB
    assert [each.sum().item() for each in small] == [1000] * 3


def test_empty_cache_gives_back_everything_even_if_the_device_is_still_using_it(held):
    free = mx.context.gpu_memory_info()[0]
    with stalled():
        results = [nd.ones(size) + 1 for size in (1, 1000, MB, 3 * MB)]
        until_launched()
        del results
    mx.gpu().empty_cache()
    assert (held(), mx.context.gpu_memory_info()[0]) == (0, free)


def test_a_large_block_wastes_at_most_a_sixteenth(held, rng):
    size = int(rng.integers(MB, 64 * MB))
    nd.empty(size, dtype="uint8").wait_to_read()
    assert size <= held() <= size * 17 / 16


@pytest.mark.not_under_tsan(reason="its shadow memory multiplies the gigabyte that this poisons")
def test_sizes_that_keep_changing_do_not_fill_the_card(held):
    for size in range(8 * MB, 48 * MB, MB):  # together, they come to more than 1000 MB
        nd.empty(size, dtype="uint8").wait_to_read()
        assert held() <= 600 * MB


@pytest.mark.not_under_tsan(reason="its shadow memory multiplies the peak")
def test_peak_memory_of_a_loop_that_never_waits():
    run_script(
        f"""
        with mx.gpu():
            total, free = nd.zeros(1), mx.context.gpu_memory_info()[0]
            for i in range(200):  # gigabytes in all, of ever different sizes
                total += nd.exp(nd.array(np.zeros({MB} + 6001 * i, "float32")))[:5].sum()
                assert engine.stats()["bytes_in_use"] < 50 * {MB}
                # The pool keeps up to three times its peak use, plus the backlog and 128 MB.
                assert free - mx.context.gpu_memory_info()[0] < 300 * {MB}
        assert total.item() == 1000
        nd.waitall()
        assert engine.stats()["bytes_in_use"] == 0
        """,
        PLAIT_SIMULATE_GPUS="1",
        PLAIT_BACKLOG_MB="16",
    )


def test_a_warm_loop_asks_the_driver_for_no_memory_and_no_event(gpu):
    def loop():
        for _ in range(100):
            ((a + b) * a).sum().wait_to_read()
        return [_core.simulator.calls()[name] for name in ("cuMemAlloc_v2", "cuEventCreate")]

    a, b = nd.ones(16), nd.ones(16)
    assert loop() == loop()
