"""Plans whose reference calls `xp.linalg`: NumPy's LAPACK on the CPU, and cuSOLVER on a GPU."""

import importlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import LinAlgError
from plait.engine._settings import settings
from plait.ops.core.dtypes import float64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.specs import Output, Shape, Spec, broadcast_shapes

Routine = Callable[..., Any]
"""`routine(xp, *stacks)` returns an array or a tuple of them, each with the stacks' batch axes."""

# Work is counted in multiplications. Each matrix costs about this much more, however small it is.
MATRIX_WORK = 2**10
# A part of this size takes LAPACK 0.3 ms or more, which repays starting a thread for it.
PART_WORK = 2**19
# OpenBLAS starts threads of its own for a matrix of this many elements.
THREADED_MATRIX = 100**2

# A fork can hang if other threads are inside OpenBLAS (P8), so it waits for any long call.
_long_call = threading.RLock()
os.register_at_fork(
    before=_long_call.acquire, after_in_parent=_long_call.release, after_in_child=_long_call.release
)


def lapack_plan(
    routine: Routine, inputs: Sequence[Spec], outputs: Sequence[Output], *gradients: Gradient
) -> Plan:
    """Runs `routine` on stacks of matrices that broadcast. Like NumPy, it uses double precision."""
    batch = broadcast_shapes([each.shape[:-2] for each in inputs])

    def compute(xp: ModuleType, *stacks: Any) -> tuple[Any, ...]:
        wide = [each.astype(np.promote_types(each.dtype, float64), copy=False) for each in stacks]
        returned = routine(xp, *wide)
        results = returned if isinstance(returned, tuple) else (returned,)
        return tuple(xp.asarray(r, out.dtype) for r, out in zip(results, outputs, strict=True))

    def reference(xp: ModuleType, *stacks: Any) -> tuple[Any, ...]:
        stacks = tuple(
            each if each.shape[:-2] == batch else xp.broadcast_to(each, batch + each.shape[-2:])
            for each in stacks
        )
        if xp is np:
            return on_host(compute, stacks, batch)
        return _on_device(xp, compute, stacks, batch)

    is_empty = not all(each.size for each in inputs)
    return Plan(
        inputs,
        outputs,
        reference,
        reference_needs_host=is_empty,
        gradients=gradients,
        reference_blocks=True,
    )


def _on_device(xp: Any, compute: Routine, stacks: Sequence[Any], batch: Shape) -> tuple[Any, ...]:
    """If CuPy fails or gives NaN, the host repeats the call, for the CPU's results or error."""
    is_cupy = xp.__name__ == "cupy"  # which by default ignores failures
    with (
        suppress(np.linalg.LinAlgError),
        importlib.import_module("cupyx").errstate(linalg="raise") if is_cupy else nullcontext(),
    ):
        results: tuple[Any, ...] = compute(xp, *stacks)
        if not any(xp.isnan(each).any() for each in results):
            return results
    return tuple(map(xp.asarray, on_host(compute, [each.get() for each in stacks], batch)))


def on_host(compute: Routine, stacks: Sequence[Any], batch: Shape) -> tuple[Any, ...]:
    """`compute(np, *stacks)`, which gives a tuple. A large batch is shared among threads."""
    rows, columns = stacks[0].shape[-2:]
    elements = max(math.prod(each.shape[-2:]) for each in stacks)
    parts = math.prod(batch) * (elements * min(rows, columns) + MATRIX_WORK) // PART_WORK
    is_threaded = elements >= THREADED_MATRIX
    try:
        with _long_call if parts or is_threaded else nullcontext():
            parts = 1 if is_threaded else min(parts, settings.threads, max(batch, default=1))
            if parts > 1:
                return _in_parts(compute, stacks, batch.index(max(batch)), parts)
            results: tuple[Any, ...] = compute(np, *stacks)
            return results
    except np.linalg.LinAlgError as error:
        raise LinAlgError(str(error)) from None


def _in_parts(compute: Routine, stacks: Sequence[Any], axis: int, parts: int) -> tuple[Any, ...]:
    """Shares a batch axis among threads. No matrix's result depends on the division (P5)."""

    def run(start: int, stop: int) -> Any:
        key = (*[slice(None)] * axis, slice(start, stop))
        with np.errstate(all="ignore"):
            return compute(np, *(each[key] for each in stacks))

    length = stacks[0].shape[axis]
    first, *others = pairwise(length * part // parts for part in range(parts + 1))
    with ThreadPoolExecutor(len(others), "plait-lapack") as pool:
        try:
            futures = [pool.submit(run, *bounds) for bounds in others]
        except RuntimeError:  # Python is exiting, or the system has no more threads
            return tuple(run(0, length))
        results = [run(*first), *(each.result() for each in futures)]
    return tuple(np.concatenate(pieces, axis) for pieces in zip(*results, strict=True))
