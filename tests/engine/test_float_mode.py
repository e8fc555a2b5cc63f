"""P5: no result depends on the rounding mode or the flush-to-zero flags of a thread."""

import platform

import pytest
from support import run_script

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it sets the MXCSR register")

SCRIPT = """
    import ctypes, hashlib
    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    def flags():
        libm.fegetenv(state)
        return state[7] & ~0x3F
    host = np.array([1e-39, 1 / 3, -0.7, 1e-20] * 50_000)
    wanted = state[7] = flags() | {flags}
    libm.fesetenv(state)  # before any of Plait's threads starts, since they inherit it

    digest = hashlib.sha256()
    for size in (4, len(host)):  # inline, and shared by the workers and the waiter
        x = nd.array(host[:size])
        y = x.copy()
        engine.push(lambda view: np.multiply(view, view, out=view), writes=[y])
        results = [x, y, x * 1, x * x, x / 3, x + 0.1, nd.full(size, 1e-39), x.mean(), nd.dot(x, x)]
        results.append(nd.contrib.box_iou(x[:4][None], y[:4][None]))
        for result in results:
            digest.update(result.asnumpy().tobytes())
    assert flags() == wanted
    print(digest.hexdigest())
"""

FLUSH_TO_ZERO, ROUND_UP = 0x8040, 0x4000


@pytest.mark.parametrize("mode", ["threaded", "sync"])
def test_the_callers_flags_change_no_result_and_are_kept(mode):
    plain, flagged = (
        run_script(SCRIPT.format(flags=flags), PLAIT_ENGINE=mode).stdout
        for flags in (0, FLUSH_TO_ZERO | ROUND_UP)
    )
    assert plain == flagged
