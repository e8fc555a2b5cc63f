"""P6, as the resident size of the process."""

import textwrap

import pytest
from support import run_script

PRELUDE = """
import resource
MB = 2**20
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / MB
"""


@pytest.mark.parametrize("largest_kb", [8, 200, 8000])
def test_arrays_of_varying_length_take_no_more_than_the_pool_counts(largest_kb):
    run_script(
        PRELUDE
        + textwrap.dedent(f"""
        rng = np.random.default_rng(0)
        longest = {largest_kb} * 256
        nd.ones(MB).wait_to_read()
        before, survivors = resident(), []
        for length in rng.integers(longest // 16, longest, 30):
            alive = [nd.ones(int(length)) for _ in range(min(4000, 12 * MB // longest))]
            survivors.append(nd.ones(200))  # which keeps malloc's heap from shrinking
            nd.waitall()
            del alive
            assert resident() - before < 48 * 1.25 + 64 + 30, resident() - before
        """),
        PLAIT_BACKLOG_MB="16",
    )


def test_a_peak_of_small_arrays_is_given_back():
    run_script(
        PRELUDE
        + textwrap.dedent("""
        before = resident()
        arrays = [nd.ones(2**14) for _ in range(6000)]
        nd.waitall()
        assert resident() - before > 350
        del arrays[:-1]
        assert resident() - before < 64 + 64 + 30, resident() - before
        """),
        PLAIT_BACKLOG_MB="16",
    )
