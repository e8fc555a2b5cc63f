"""`einsum`, as diagonals, sums and products of two operands at a time."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from plait.engine._errors import ArgumentTypeError
from plait.np.rules.adapting import compose
from plait.np.rules.face import NP
from plait.np.rules.promotion import dtype_of, result_type
from plait.np.rules.subscripts import contraction_order, read_equation
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DType, bool_, compute_dtype, float16, float32, int8
from plait.ops.core.plans import Composition
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Shape, Spec
from plait.ops.library.linalg.products import EPSILONS

CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")

# For a batch of products with vectors, with up to this many terms each, a fused multiply and sum is
# quicker than a BLAS call for each: 8 times for 3 terms, and about as quick for 16 to 32.
SHORT_PRODUCT = 16


class Term(NamedTuple):
    array: Any
    labels: str
    """One for each axis, with no repeats."""


def _samples() -> Iterator[Call]:
    cases: list[tuple[str, list[Shape]]] = [
        ("iji->j", [(3, 2, 3)]),
        ("ji", [(2, 3)]),
        ("...ij,jk,k", [(2, 3, 4), (4, 2), (2,)]),
        ("bi,bj->jbi", [(2, 3), (1, 4)]),
    ]
    for subscripts, shapes in cases:
        yield call(subscripts, *(Data(shape, tame=True) for shape in shapes))
    for dtype in (float16, int8, bool_):
        yield call("ij,kj", Data((2, 3), dtype, True), Data((4, 3), dtype, True))
    yield call("i,i", Data((3,), int8), Data((3,), float32, True), dtype=np.float64)


@declare(_samples, face=NP, spellings="", epsilons=EPSILONS, cancels=True)
def einsum(
    subscripts: str,
    *operands: Spec,
    dtype: Any = None,
    casting: Any = "safe",
    optimize: Any = False,
) -> Composition:
    """`np.einsum`, with subscripts as text and with no `out`."""
    inputs, output, sizes = read_equation(subscripts, [each.shape for each in operands])
    dtype = dtype_of(dtype, result_type(*operands))
    for each in operands:
        check_casting(each.dtype, dtype, casting)
    wide = compute_dtype(dtype)

    # An axis of size 1 is dropped, which also broadcasts it.
    kept = [
        "".join(label for label, size in zip(labels, each.shape, strict=True) if size != 1)
        for labels, each in zip(inputs, operands, strict=True)
    ]
    final = "".join(label for label in output if sizes[label] != 1)
    pairs = contraction_order(kept, final, sizes, optimize)

    def of_one(F: Any, array: Any) -> Any:
        term = _diagonals(F, F.astype(array, dtype, copy=False), inputs[0])
        result = _in_order(F, _summed(F, term, output), output)
        return F.expand_dims(result, ()) if result is array else result  # a view, as in NumPy

    def of_several(F: Any, *arrays: Any) -> Any:
        terms = {}
        for at, array in enumerate(arrays):
            for each in (dtype, wide):
                array = array if array.dtype == each else F.astype(array, each)
            array = array if kept[at] == inputs[at] else F.squeeze(array)
            terms[at] = _diagonals(F, array, kept[at])
        for at, (first, second) in enumerate(pairs, len(arrays)):
            a, b = terms.pop(first), terms.pop(second)
            needed = final + "".join(term.labels for term in terms.values())
            a, b = _summed(F, a, needed + b.labels), _summed(F, b, needed + a.labels)
            terms[at] = _product(F, a, b, needed)
        result = _in_order(F, terms.popitem()[1], final)
        if final != output:
            result = F.expand_dims(result, [at for at, c in enumerate(output) if c not in final])
        return result if wide == dtype else F.astype(result, dtype)

    return compose(of_several if pairs else of_one, *operands)


def check_casting(source: DType, target: DType, casting: Any) -> None:
    attributes.choice("casting", casting, CASTINGS)
    if not np.can_cast(source, target, casting):
        raise ArgumentTypeError(f"with casting={casting!r}, {source} cannot become {target}")


def _diagonals(F: Any, array: Any, labels: str) -> Term:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            array = F.diagonal(array, 0, first, labels.index(label, first + 1))
            labels = labels.replace(label, "", 2) + label
    return Term(array, labels)


def _summed(F: Any, term: Term, needed: str) -> Term:
    """The sums over the axes that are not needed."""
    array, labels = term
    axes = [at for at, label in enumerate(labels) if label not in needed]
    return Term(F.sum(array, axes, array.dtype), _only(labels, needed)) if axes else term


def _only(labels: str, allowed: str) -> str:
    return "".join([label for label in labels if label in allowed])


def _without(labels: str, others: str) -> str:
    return "".join([label for label in labels if label not in others])


def _in_order(F: Any, term: Term, labels: str) -> Any:
    if labels == term.labels:
        return term.array
    return F.transpose(term.array, [term.labels.index(label) for label in labels])


def _grouped(F: Any, term: Term, groups: list[str], sizes: dict[str, int]) -> Any:
    """The array with one axis for each group of labels."""
    array = _in_order(F, term, "".join(groups))
    shape = tuple([math.prod([sizes[label] for label in group]) for group in groups])
    return array if array.shape == shape else F.reshape(array, shape)


def _product(F: Any, a: Term, b: Term, needed: str) -> Term:
    """Sums over the labels that both terms have, unless they are `needed`."""
    sizes = dict(zip(a.labels + b.labels, a.array.shape + b.array.shape, strict=True))
    larger, smaller = (a, b) if a.array.size >= b.array.size else (b, a)
    shared = _only(larger.labels, smaller.labels)  # in this order, the larger may need no copy
    batch, inner = _only(shared, needed), _without(shared, needed)
    rows, columns = _without(a.labels, shared), _without(b.labels, shared)
    is_by_vectors = batch and not (rows and columns)
    is_short = math.prod([sizes[label] for label in rows + inner + columns]) <= SHORT_PRODUCT
    if not inner or (is_by_vectors and is_short):
        labels = "".join(sorted(batch + rows + columns, key=needed.index)) + inner
        factors = (_grouped(F, t, [_only(c, t.labels) for c in labels], sizes) for t in (a, b))
        return _summed(F, Term(F.multiply(*factors), labels), needed)

    if rows and columns and needed.index(rows[0]) > needed.index(columns[0]):
        a, b, rows, columns = b, a, columns, rows
    left = _grouped(F, a, [*batch, rows, inner], sizes)
    product = F.matmul(left, _grouped(F, b, [*batch, inner, columns], sizes))
    labels = batch + rows + columns
    shape = tuple([sizes[label] for label in labels])
    return Term(product if product.shape == shape else F.reshape(product, shape), labels)
