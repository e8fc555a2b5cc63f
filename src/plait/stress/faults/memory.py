"""Memory stays bounded (P6), and running out of it is an ordinary error."""

import resource
from contextlib import ExitStack

import numpy as np

from plait import engine
from plait.stress.checks import require, require_equal, require_raises
from plait.stress.faults.gates import QUEUED_SIZE, call_when, gate_unless_sync
from plait.stress.rounds import MB, Round, backlog_limit, nd


def failed_allocation(round_: Round) -> None:
    x = nd.ones(QUEUED_SIZE)
    require_raises(MemoryError, "allocate", lambda: (nd.ones(2**56) + 1)[:1].asnumpy())
    require_raises(
        MemoryError, "allocate", lambda: x.__iadd__(nd.ones(2**56)[:QUEUED_SIZE]).asnumpy()
    )
    require_equal("an array whose write was refused", (x + 1).sum().item(), 2 * QUEUED_SIZE)


def endless_producer(round_: Round) -> None:
    """A gate holds the consumer until the producer has been slowed by the backlog limit."""
    limit, batches = 8 * MB, 400
    batch = np.ones(MB // 4, np.float32)
    total, closed_gate = nd.zeros(batch.shape), ExitStack()
    total += nd.tanh(nd.array(batch) * 100)  # loads whatever a device needs
    total.wait_to_read()
    before = _peak_resident_bytes()
    with backlog_limit(limit), closed_gate:
        closed_gate.enter_context(gate_unless_sync(writes=[total]))
        call_when(lambda: engine.stats()["slowed"], closed_gate.close)
        for _ in range(batches):
            total += nd.tanh(nd.array(batch) * 100)
            backlog = engine.stats()["backlog_bytes"]
            require(backlog <= 2 * limit, f"the backlog is {backlog // MB} MB, twice its limit")
    require_equal("the total", total.asnumpy(), batch * (1 + batches))
    growth = (_peak_resident_bytes() - before) // MB
    require(growth < batches * 3 // 4, f"memory grew by {growth} MB, for {batches} MB of input")


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
