"""Several threads or coroutines that use Plait at once."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from plait.engine._trace import tracing
from plait.stress.checks import require_equal
from plait.stress.rounds import Round, nd


def crossed_updates(round_: Round) -> None:
    """Nothing orders the two threads, so the trace says in which order NumPy must follow them."""
    host = round_.rng.integers(2**31, size=(2, 1000), dtype=np.int32)
    arrays = [nd.array(values, dtype="int32") for values in host]
    both_ready = threading.Barrier(2)

    def update(which: int) -> str:
        both_ready.wait()
        for _ in range(1000):
            arrays[which] += arrays[1 - which]
            time.sleep(0)  # hands over the GIL
        return threading.current_thread().name

    with round_.noisy(), tracing() as trace, ThreadPoolExecutor(2) as pool:
        threads = list(pool.map(update, range(2)))
    order = [threads.index(task.submitter.name or "") for task in trace.tasks()]
    require_equal("the number of tasks", len(order), 2000)
    for which in order:
        host[which] += host[1 - which]
    require_equal("the arrays", [array.asnumpy() for array in arrays], host)
