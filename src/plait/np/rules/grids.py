"""Evenly spaced values, grids and triangles."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError
from plait.np.rules import views
from plait.np.rules.adapting import compose
from plait.np.rules.face import NP
from plait.np.rules.options import context_of
from plait.np.rules.promotion import dtype_of, result_type
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import bool_, compute_dtype, float16, float32, int8, int64, part_dtype
from plait.ops.core.plans import Composition, RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Operand, Sizes, Spec
from plait.ops.library.elementwise.functions import EPSILONS
from plait.ops.library.shape import slicing


def _linspace_samples() -> Iterator[Call]:
    yield from (call(-1, 2.5, num) for num in (0, 1, 7))
    yield call(0, 9, 4, False, True)
    yield call(-4, 9, 5, dtype=int64)
    yield call(Data((3,), tame=True), Data((2, 1), tame=True), 4)


@declare(_linspace_samples, face=NP, epsilons=2, cancels=True)
def linspace(
    start: Operand,
    stop: Operand,
    num: Sizes = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    *,
    device: Any = None,
) -> Composition:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis.

    Without `endpoint` they end one step short. With `retstep` the step is returned too.
    """
    num = attributes.integer("num", num, lowest=0)
    intervals = num - bool(endpoint)
    arrays = [each for each in (start, stop) if isinstance(each, Spec)]
    device = context_of(device, arrays[0].context if arrays else None)
    natural = dtype_of(np.result_type(result_type(start, stop), 1.0))
    dtype, wide = dtype_of(dtype, natural), compute_dtype(natural)

    def compute(F: Any, start: Any, stop: Any) -> Any:
        first, last = (
            F.full(getattr(each, "shape", ()), each, wide, device=device) for each in (start, stop)
        )
        span = last - first
        step = span / intervals if intervals > 0 else span * math.nan
        counts = F.arange(num, dtype=part_dtype(wide), device=device).reshape(num, *[1] * span.ndim)
        values = counts * (step if intervals > 0 else span) + first
        if endpoint and num > 1:
            values = F.where(counts == intervals, last, values)
        values = F.astype(F.floor(values) if dtype.kind in "iu" else values, dtype, copy=False)
        return (values, F.astype(step, natural, copy=False)) if retstep else values

    return compose(compute, start, stop)


@declare(
    lambda: [call(0, 2, 5), call(Data((2,), tame=True), 1, 3, False, 2.0, float32)],
    face=NP,
    epsilons=EPSILONS,
)
def logspace(
    start: Operand,
    stop: Operand,
    num: Sizes = 50,
    endpoint: Any = True,
    base: Operand = 10.0,
    dtype: Any = None,
    *,
    device: Any = None,
) -> Composition:
    """`base` to the powers that `linspace` gives."""

    def compute(F: Any, start: Any, stop: Any, base: Any) -> Any:
        powers = F.power(base, F.linspace(start, stop, num, endpoint, device=device))
        return powers if dtype is None else F.astype(powers, dtype, copy=False)

    return compose(compute, start, stop, base)


def _meshgrid_samples() -> Iterator[Call]:
    vectors = Data((2,)), Data((3,)), Data((4,), int8)
    yield call(vectors[0])
    yield call(*vectors, copy=False)
    yield call(*vectors, sparse=True, indexing="ij")


@declare(_meshgrid_samples, face=NP)
def meshgrid(*xi: Spec, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Composition:
    """For each vector, its value at every point of the grid that they span.

    With `indexing="xy"` the first two axes are exchanged. With `sparse` they are not broadcast.
    """
    axes = [*range(len(xi))]
    if attributes.choice("indexing", indexing, ["xy", "ij"]) == "xy":
        axes[:2] = axes[1::-1]

    def compute(F: Any, *vectors: Any) -> tuple[Any, ...]:
        lines = [
            vector.reshape([vector.size if at == axis else 1 for at in range(len(axes))])
            for vector, axis in zip(vectors, axes, strict=True)
        ]
        grids = lines if sparse else F.broadcast_arrays(*lines)
        return tuple(each.copy() if copy else each for each in grids)

    return compose(compute, *xi)


@declare(lambda: [call(3), call(2, 4, 1, bool), call(4, 2, -1, int8), call(0)], face=NP)
def tri(
    N: Sizes, M: Sizes = None, k: Sizes = 0, dtype: Any = None, *, device: Any = None
) -> Composition:
    """An `N` by `M` matrix with ones up to the diagonal that is `k` above the main one."""
    k, dtype = attributes.integer("k", k), dtype_of(dtype)

    def compute(F: Any) -> Any:
        rows, columns = (F.arange(size, device=device) for size in (N, N if M is None else M))
        return F.astype(rows[:, None] >= columns - k, dtype, copy=False)

    return compose(compute)


def _declare_triangle(name: str, zeroed: str) -> Operator:
    def rule(m: Spec, k: Sizes = 0) -> Composition:
        if m.ndim == 0:
            raise ArgumentError("an array with no axes has no triangle")
        last_lower = attributes.integer("k", k) - (zeroed == "below")

        def compute(F: Any, m: Any) -> Any:
            lower = F.tri(m.shape[-2:][0], m.shape[-1], last_lower, bool_, device=m.device)
            zero = m.dtype.type(0)
            return F.where(lower, zero, m) if zeroed == "below" else F.where(lower, m, zero)

        return compose(compute, m)

    def samples() -> Iterator[Call]:
        yield from (call(Data((2, 3, 4)), k) for k in (-1, 0, 2))
        yield from (call(Data((3,), dtype)) for dtype in (float16, bool_))

    rule.__doc__ = (
        f"A copy of each matrix, with zeros {zeroed} the diagonal that is `k` above the main one."
    )
    return declare(samples, face=NP, name=name)(rule)


_declare_triangle("tril", zeroed="above")
_declare_triangle("triu", zeroed="below")


@declare(lambda: (call(Data(shape), k) for shape in [(3,), (3, 4)] for k in (0, -1)), face=NP)
def diag(v: Spec, k: Any = 0) -> RuleResult:
    """The diagonal `k` above a matrix's main one, or the matrix that has a vector there."""
    if v.ndim not in (1, 2):
        raise ArgumentError(f"needs a vector or a matrix, not shape {v.shape}")
    return views.diagonal.rule(v, k) if v.ndim == 2 else slicing.diag.rule(v, k)
