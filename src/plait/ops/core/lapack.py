"""Plans for factorisations: a step on the CPU, and on a GPU a reference that calls cuSOLVER."""

import importlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import LinAlgError
from plait.ops.core.dtypes import float16, float64
from plait.ops.core.gradients import Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.specs import Output, Spec, broadcast_shapes
from plait.ops.core.steps import Steps

Routine = Callable[..., Any]
"""`routine(xp, *stacks)` returns an array or a tuple of them, each with the stacks' batch axes."""

# Our LAPACK counts in 32 bits. A work array has up to 5 elements for each one of a matrix, or 64
# for each row and column.
MAX_ELEMENTS, MAX_SIDE = 2**28, 2**23
_NEED_NO_WORK_ARRAY = ("solve", "inv", "det", "slogdet", "cholesky")

# A fork can hang if another thread is inside NumPy's OpenBLAS (P8), so it waits for that call.
_numpys_lapack = threading.RLock()
os.register_at_fork(
    before=_numpys_lapack.acquire,
    after_in_parent=_numpys_lapack.release,
    after_in_child=_numpys_lapack.release,
)


def lapack_plan(
    step: tuple[Any, ...],
    routine: Routine,
    inputs: Sequence[Spec],
    outputs: Sequence[Output],
    *gradients: Gradient,
) -> Plan:
    """A factorisation of stacks of matrices that broadcast. Like NumPy, it uses double precision.

    `step` has the name and the options for `Steps.factorise`, and `routine` is its reference.
    """
    batch = broadcast_shapes([each.shape[:-2] for each in inputs])
    name, *options = step

    def compute(xp: ModuleType, *stacks: Any) -> tuple[Any, ...]:
        wide = [each.astype(np.promote_types(each.dtype, float64), copy=False) for each in stacks]
        returned = routine(xp, *wide)
        results = returned if isinstance(returned, tuple) else (returned,)
        return tuple(xp.asarray(r, out.dtype) for r, out in zip(results, outputs, strict=True))

    def reference(xp: ModuleType, *stacks: Any) -> Any:
        stacks = tuple(
            each if each.shape[:-2] == batch else xp.broadcast_to(each, batch + each.shape[-2:])
            for each in stacks
        )
        results = _on_host(compute, stacks) if xp is np else _on_device(xp, compute, stacks)
        return results if results[1:] else results[0]

    def kernel(steps: Steps, *specs: Spec) -> None:
        a, *others = (each.broadcast_to(batch + each.shape[-2:]) for each in specs[: len(inputs)])
        steps.factorise(name, a, *options, *others, *specs[len(inputs) :])

    is_empty = not all(each.size for each in inputs)
    shapes = [each.shape[len(batch) :] for each in outputs] + [each.shape[-2:] for each in inputs]
    if name in _NEED_NO_WORK_ARRAY:
        fits = all(side < 2**31 for shape in shapes for side in shape)
    else:
        fits = all(math.prod(s) <= MAX_ELEMENTS and max(s, default=0) <= MAX_SIDE for s in shapes)
    is_on_cpu = inputs[0].context.device_type != "gpu"
    has_step = is_on_cpu and fits and not is_empty and inputs[0].dtype != float16
    return Plan(
        inputs,
        outputs,
        reference,
        kernel if has_step else None,
        reference_needs_host=is_empty,
        gradients=gradients,
        reference_blocks=True,
        is_sensitive=True,
    )


def _on_device(xp: Any, compute: Routine, stacks: Sequence[Any]) -> tuple[Any, ...]:
    """If CuPy fails or gives NaN, the host repeats the call, for NumPy's results or error."""
    is_cupy = xp.__name__ == "cupy"  # which by default ignores failures
    with (
        suppress(np.linalg.LinAlgError),
        importlib.import_module("cupyx").errstate(linalg="raise") if is_cupy else nullcontext(),
    ):
        results: tuple[Any, ...] = compute(xp, *stacks)
        if not any(xp.isnan(each).any() for each in results):
            return results
    return tuple(map(xp.asarray, _on_host(compute, [each.get() for each in stacks])))


def _on_host(compute: Routine, stacks: Sequence[Any]) -> tuple[Any, ...]:
    try:
        with _numpys_lapack:
            results: tuple[Any, ...] = compute(np, *stacks)
    except np.linalg.LinAlgError as error:
        raise LinAlgError(str(error)) from None
    return results
