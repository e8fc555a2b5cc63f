"""Runs an operator's reference, and holds the references of two steps that several rules share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait import _core
from plait.ops.core.specs import Spec

HostArray = np.ndarray[Any, Any]
HostReference = Callable[[list[Any], bytes], list[Any]]


def host_reference(
    reference: Callable[..., Any], inputs: Sequence[Spec], outputs: Sequence[Spec]
) -> HostReference:
    """Adapts a reference to the core, which passes the arrays and the scalars separately."""

    def run(views: list[Any], scalars: bytes) -> list[Any]:
        arrays = iter(views)
        operands = [
            read_scalars(item, scalars) if item.slot == _core.SCALAR_SLOT else next(arrays)
            for item in inputs
        ]
        with np.errstate(all="ignore"):
            results = check_results(reference(np, *operands), outputs)
        contiguous = [np.asarray(result, order="C") for result in results]
        # A result may be a view of an input, which storing the results would change.
        return [result if result.flags.owndata else result.copy() for result in contiguous]

    return run


def read_scalars(spec: Spec, scalars: bytes) -> HostArray:
    return np.ndarray(spec.shape, spec.dtype, scalars, spec.offset, spec.strides)


def check_results(returned: Any, outputs: Sequence[Spec]) -> tuple[Any, ...]:
    results = returned if isinstance(returned, tuple) else (returned,)
    found = [(result.shape, result.dtype) for result in results]
    if found != [(output.shape, output.dtype) for output in outputs]:
        raise AssertionError(f"the reference gave {found}, but the rule promised {outputs}")
    return results


def arg_extreme(xp: Any, rows: Any, largest: bool) -> Any:
    """The reference for `Steps.arg_extreme`. It finds NaN itself, whatever order CuPy gives it."""
    best = (xp.argmax if largest else xp.argmin)(rows, axis=1, keepdims=True)
    if rows.dtype.kind != "f":
        return best
    is_nan = xp.isnan(rows)
    has_nan = xp.any(is_nan, axis=1, keepdims=True)
    return xp.where(has_nan, xp.argmax(is_nan, axis=1, keepdims=True), best)


def cumsum_rows(xp: Any, rows: Any, backwards: bool) -> Any:
    """The reference for `Steps.cumsum`."""
    order = slice(None, None, -1 if backwards else 1)
    return xp.cumsum(rows[:, order], axis=1)[:, order]
