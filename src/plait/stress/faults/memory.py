"""Memory stays bounded (P6), and running out of it is an ordinary error."""

import mmap
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from plait import engine
from plait.engine._settings import settings
from plait.stress.checks import require, require_equal, require_raises
from plait.stress.faults.gates import QUEUED_SIZE, Gate, call_when
from plait.stress.rounds import MB, Round, backlog_limit, nd, resident_bytes

RESIDENT_SLACK = 48 * MB
"""For plans, threads, and the rounding of arrays to size classes and pages."""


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
    total = nd.zeros(batch.shape)
    total += nd.tanh(nd.array(batch) * 100)  # loads whatever a device needs
    total.wait_to_read()
    before = peak = resident_bytes()
    with backlog_limit(limit), Gate(writes=[total], unless_sync=True) as gate:
        call_when(lambda: engine.stats()["slowed"], gate.open)
        for _ in range(batches):
            total += nd.tanh(nd.array(batch) * 100)
            peak = max(peak, resident_bytes())
            backlog = engine.stats()["backlog_bytes"]
            require(backlog <= 2 * limit, f"the backlog is {backlog // MB} MB, twice its limit")
    require_equal("the total", total.asnumpy(), batch * (1 + batches))
    growth = (peak - before) // MB
    require(growth < batches * 3 // 4, f"memory grew by {growth} MB, for {batches} MB of input")


def varying_shapes(round_: Round) -> None:
    """Sizes that never repeat defeat the pool, and leave holes in the system's allocator.

    Each step also drops an array whose closure has failed. The failure must not keep it alive.
    """
    chain_length, largest = 8, 8 * MB
    allowed = chain_length * largest + max(settings.backlog_bytes, 64 * MB) + RESIDENT_SLACK
    engine.push(len, [nd.ones(QUEUED_SIZE) + 1]).result()  # starts the threads
    before = resident_bytes()
    for step, size in enumerate(round_.rng.integers(largest // 16, largest, 60).tolist()):
        chain = [nd.ones(size // 4)]
        while len(chain) < chain_length:
            chain.append(chain[-1] + 1)
        require_equal("the last element", chain[-1][-1].item(), chain_length)
        with suppress(LookupError) if settings.sync else nullcontext():
            wait([engine.push(_raise_lookup_error, writes=[chain[0]])])
        growth = resident_bytes() - before
        require(
            growth <= allowed,
            f"at step {step} the process has grown by {growth // MB} MB, but its arrays and the "
            f"pool's cache may take only {allowed // MB} MB",
        )
    if not settings.sync:
        require_raises(LookupError, "planted", engine.waitall)


def out_of_memory(round_: Round) -> None:
    x, total, log = nd.ones((512, 512)), nd.zeros(1), engine.Var()
    operations: dict[str, tuple[Callable[[], Any], int]] = {
        "dot": (lambda: nd.dot(x, x), 512),
        "sum": (lambda: x.sum(axis=0, keepdims=True), 512),
        "sort": (lambda: nd.sort(x, axis=0), 1),
        "exp": (lambda: nd.exp(x - 1), 1),
    }
    engine.push(len, [nd.dot(x[:2, :2], x[:2, :2]).sum()]).result()  # loads OpenBLAS
    with _address_space_limit(160 * MB):
        # Only two batches fit at once, so the later ones must wait for the earlier to be freed.
        for _ in range(6):
            batch = nd.zeros(60 * MB // 4)
            engine.push(lambda _: time.sleep(0.03), [batch], [log])  # a slow consumer
            total += batch[0] + 1
            del batch
        require_equal("a loop that fits in sync mode", total.item(), 6)
        engine.waitall()

        held = _fill_memory()
        for name, (operation, expected) in operations.items():
            with suppress(MemoryError):
                require_equal(f"{name} with little memory", operation()[0, 0].item(), expected)
        del held
        for name, (operation, expected) in operations.items():
            require_equal(f"{name} after memory was freed", operation()[0, 0].item(), expected)


def _fill_memory() -> list[Any]:
    """Allocates arrays until that raises MemoryError, and then leaves a few MB free."""
    held = []
    with mmap.mmap(-1, 4 * MB), suppress(MemoryError):
        while True:
            held.append(nd.zeros(MB))
            held[-1].wait_to_read()
    return held


@contextmanager
def _address_space_limit(extra_bytes: int) -> Iterator[None]:
    """Lets the process grow by this much, as `ulimit -v` does."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    size = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (size + extra_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def _raise_lookup_error(view: Any) -> None:
    raise LookupError("planted")
