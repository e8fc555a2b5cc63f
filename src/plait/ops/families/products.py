"""Matrix products. Floats go to BLAS, and integers to the reference, which needs none."""

import math
from collections.abc import Iterator
from itertools import product
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops import attributes
from plait.ops.declaration import declare
from plait.ops.dtypes import DTYPES, DType, float16, float32, float64
from plait.ops.gradients import Gradient
from plait.ops.plans import Plan
from plait.ops.samples import Call, Data, call
from plait.ops.specs import Output, Shape, Spec, broadcast_shapes
from plait.ops.steps import Steps

LONGEST_BLAS_SIDE = 2**31 - 1


def _check_inner(lhs: Spec, lhs_axis: int, rhs: Spec, rhs_axis: int) -> int:
    if not (lhs.shape and rhs.shape):
        raise ArgumentError(
            f"each array needs an axis, but the shapes are {lhs.shape}, {rhs.shape}"
        )
    inner, other = lhs.shape[lhs_axis], rhs.shape[rhs_axis]
    if inner != other:
        raise ArgumentError(
            f"inner sizes differ, {lhs.shape} has {inner} and {rhs.shape} has {other}"
        )
    return inner


def _suits_blas(dtype: DType, *sides: int) -> bool:
    return dtype.kind == "f" and max(sides) <= LONGEST_BLAS_SIDE


def _widened(data: Any) -> Any:
    return data.astype(float64) if data.dtype.kind == "f" else data


def _for_blas(steps: Steps, data: Spec) -> Spec:
    return steps.contiguous(data, float32 if data.dtype == float16 else data.dtype)


def _multiply(steps: Steps, a: Spec, b: Spec, out: Spec) -> None:
    """(batch, m, k) times (batch, k, n), into an output of that many elements."""
    if 0 in (a.size, b.size):
        steps.copy(steps.constant(0, out.dtype), out)
        return
    out = out.reshape(*a.shape[:2], b.shape[2])
    result = out if out.dtype == a.dtype else steps.scratch(out.shape, a.dtype)
    steps.matmul(a, b, result)
    if result is not out:
        steps.copy(result, out)


def _dot_samples() -> Iterator[Call]:
    pairs: list[tuple[Shape, Shape]] = [
        ((7,), (7,)),
        ((3, 7), (7,)),
        ((7,), (7, 3)),
        ((1, 1), (1, 1)),
        ((5, 1), (1, 3)),
        ((2, 3, 4), (4, 5, 6)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ]
    cases = [*product(pairs, DTYPES), (((601, 67), (67, 523)), float32)]
    for ((lhs, rhs), dtype), a, b in product(cases, (False, True), (False, True)):
        turned = lhs[-1:] + lhs[:-1] if a else lhs, rhs[1:] + rhs[:1] if b else rhs
        yield call(*(Data(shape, dtype, tame=True) for shape in turned), a, b)


@declare(_dot_samples, methods="dot", epsilons=16)
def dot(
    lhs: Spec,
    rhs: Spec,
    transpose_a: Any = False,
    transpose_b: Any = False,
    forward_stype: Any = None,
) -> Plan:
    """The sum of products over the last axis of `lhs` and the first of `rhs`.

    `transpose_a` uses the first axis of `lhs`, and `transpose_b` the last of `rhs`. Two vectors
    give shape (1,).
    """
    if not attributes.is_none(forward_stype):
        attributes.choice("forward_stype", forward_stype, ["default"])
    turn_a = attributes.flag("transpose_a", transpose_a)
    turn_b = attributes.flag("transpose_b", transpose_b)
    dtype = attributes.common_dtype([lhs, rhs])
    k = _check_inner(lhs, 0 if turn_a else -1, rhs, -1 if turn_b else 0)
    rows = lhs.shape[1:] if turn_a else lhs.shape[:-1]
    columns = rhs.shape[:-1] if turn_b else rhs.shape[1:]
    m, n, shape = math.prod(rows), math.prod(columns), rows + columns or (1,)

    def stack(data: Any, height: int, width: int, turned: bool) -> Any:
        if turned:
            return data.reshape(1, width, height).transpose(0, 2, 1)
        return data.reshape(1, height, width)

    def reference(xp: ModuleType, lhs: Any, rhs: Any) -> Any:
        a, b = stack(_widened(lhs), m, k, turn_a), stack(_widened(rhs), k, n, turn_b)
        return xp.matmul(a, b).astype(dtype).reshape(shape)

    def kernel(steps: Steps, lhs: Spec, rhs: Spec, out: Spec) -> None:
        a, b = _for_blas(steps, lhs), _for_blas(steps, rhs)
        _multiply(steps, stack(a, m, k, turn_a), stack(b, k, n, turn_b), out)

    def of_lhs(F: Any, head: Any, rhs: Any) -> Any:
        head, b = F.view(head, (m, n)), F.view(rhs, (n, k) if turn_b else (k, n))
        return F.dot(b, head, turn_b, True) if turn_a else F.dot(head, b, False, not turn_b)

    def of_rhs(F: Any, head: Any, lhs: Any) -> Any:
        head, a = F.view(head, (m, n)), F.view(lhs, (k, m) if turn_a else (m, k))
        return F.dot(head, a, True, turn_a) if turn_b else F.dot(a, head, not turn_a, False)

    return Plan(
        [lhs, rhs],
        [Output(shape, dtype)],
        reference,
        kernel if _suits_blas(dtype, m, n, k) else None,
        gradients=[Gradient(lhs, of_lhs, rhs), Gradient(rhs, of_rhs, lhs)],
    )


def _matmul_samples() -> Iterator[Call]:
    pairs: list[tuple[Shape, Shape]] = [
        ((7,), (7,)),
        ((2, 3, 7), (7,)),
        ((7,), (2, 7, 3)),
        ((3, 7), (7, 5)),
        ((4, 1, 3, 7), (2, 7, 5)),
        ((0, 3, 7), (7, 5)),
    ]
    for shapes, dtype in product(pairs, DTYPES):
        yield call(*(Data(shape, dtype, tame=True) for shape in shapes))


@declare(_matmul_samples, spellings="", epsilons=16)
def matmul(lhs: Spec, rhs: Spec) -> Plan:
    """The `@` operator, as in NumPy: matrix products, broadcast over the leading axes."""
    dtype = attributes.common_dtype([lhs, rhs])
    k = _check_inner(lhs, -1, rhs, -min(rhs.ndim, 2))
    batch = broadcast_shapes([lhs.shape[:-2], rhs.shape[:-2]])
    rows, columns = lhs.shape[-2:-1], rhs.shape[-1:] if rhs.ndim > 1 else ()
    m, n, count = math.prod(rows), math.prod(columns), math.prod(batch)
    shape = batch + rows + columns or (1,)

    def reference(xp: ModuleType, lhs: Any, rhs: Any) -> Any:
        return xp.matmul(_widened(lhs), _widened(rhs)).astype(dtype).reshape(shape)

    def kernel(steps: Steps, lhs: Spec, rhs: Spec, out: Spec) -> None:
        a = _for_blas(steps, lhs.broadcast_to((*batch, m, k)))
        if rhs.ndim <= 2:  # one right side serves all, so the batch is only more rows
            _multiply(
                steps, a.reshape(1, count * m, k), _for_blas(steps, rhs).reshape(1, k, n), out
            )
        else:
            b = _for_blas(steps, rhs.broadcast_to((*batch, k, n)))
            _multiply(steps, a.reshape(count, m, k), b.reshape(count, k, n), out)

    fits = _suits_blas(dtype, count * m, n, k)
    return Plan([lhs, rhs], [Output(shape, dtype)], reference, kernel if fits else None)
