"""Reads the subscripts of `einsum`, and chooses the order in which its operands are combined."""

from collections import Counter
from collections.abc import Iterator, Sequence
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.specs import Shape

# Each axis that an ellipsis stands for gets a label of its own, counted on from this character.
_FIRST_BROADCAST_LABEL = 0x100
_NO_MEMORY_LIMIT = 2**62


class Equation(NamedTuple):
    """Each term has one character for each axis, and no ellipsis."""

    inputs: list[str]
    output: str
    sizes: dict[str, int]


def read_equation(subscripts: str, shapes: Sequence[Shape]) -> Equation:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    for term in (*terms, right):
        if stray := [each for each in term.replace("...", "", 1) if each not in ascii_letters]:
            raise ArgumentError(
                f"a term can have letters and one '...', but {term!r} has {stray[0]!r}"
            )
    if len(terms) != len(shapes):
        raise ArgumentError(f"{subscripts!r} is for {len(terms)} operands, not {len(shapes)}")
    inputs = [_labels(term, shape) for term, shape in zip(terms, shapes, strict=True)]
    counts = Counter("".join(inputs))
    broadcast = "".join(sorted(counts.keys() - set(ascii_letters), reverse=True))
    if not arrow:
        right = "..." + "".join(sorted(c for c in ascii_letters if counts[c] == 1))
    if broadcast and "..." not in right:
        raise ArgumentError(f"the output of {subscripts!r} needs '...' for the axes with no letter")
    output = right.replace("...", broadcast)
    for label in output:
        if output.count(label) > 1 or label not in counts:
            fault = "twice" if label in counts else "but no input has it"
            raise ArgumentError(f"the output of {subscripts!r} has {label!r} {fault}")
    return Equation(inputs, output, _sizes(inputs, shapes))


def _labels(term: str, shape: Shape) -> str:
    unnamed = len(shape) - len(term.replace("...", ""))
    if unnamed < 0 or (unnamed and "..." not in term):
        raise ArgumentError(f"the term {term!r} does not fit an operand of shape {shape}")
    labels = (chr(_FIRST_BROADCAST_LABEL + at) for at in reversed(range(unnamed)))
    return term.replace("...", "".join(labels))


def _sizes(inputs: Sequence[str], shapes: Sequence[Shape]) -> dict[str, int]:
    """A size of 1 broadcasts against other operands, but not along a diagonal."""
    sizes: dict[str, int] = {}
    for labels, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(labels, shape, strict=True):
            if size != shape[labels.index(label)]:
                raise ArgumentError(f"the axes {label!r} of shape {shape} differ in size")
            known = sizes.get(label, 1)
            if known != 1 and size not in (1, known):
                name = label if label in ascii_letters else "..."
                listed = ", ".join(map(str, shapes))
                raise ArgumentError(f"{name!r} has sizes {known} and {size}, in shapes {listed}")
            sizes[label] = size if known == 1 else known
    return sizes


def contraction_order(
    inputs: Sequence[str], output: str, sizes: dict[str, int], optimize: Any
) -> list[tuple[int, int]]:
    """Pairs to multiply. The operands are numbered from 0, and each product takes the next number.

    A path in `optimize` is followed. Otherwise NumPy searches for one.
    """
    search = "optimal" if optimize == "optimal" else "greedy"
    if isinstance(optimize, tuple) and optimize[:1] == ("einsum_path",):
        path = optimize[1:]
    elif isinstance(optimize, tuple) and len(optimize) == 2:  # a search and a memory limit
        return contraction_order(inputs, output, sizes, optimize[0])
    elif optimize not in (None, False, True, "greedy", "optimal"):
        raise attributes.wrong_type("optimize", "a bool, 'greedy', 'optimal' or a path", optimize)
    else:
        path = (tuple(range(len(inputs))),)

    terms, pairs = list(inputs), []
    remaining = list(range(len(terms)))
    for step in path:
        group = _take(remaining, attributes.integers("a step of the path", step, lowest=0))
        needed = set(output).union(*(terms[at] for at in remaining))
        for positions in _search([terms[at] for at in group], needed, sizes, search):
            first, *others = _take(group, positions)
            for other in others:
                pairs.append((first, other))
                later = needed.union(*(terms[at] for at in (*group, *others) if at != other))
                terms.append("".join(sorted(later.intersection(terms[first] + terms[other]))))
                first = len(terms) - 1
            group.append(first)
        remaining += group
    if len(remaining) > 1:
        raise ArgumentError(f"the path leaves {len(remaining)} operands, and must leave one")
    return pairs


def _take(operands: list[int], positions: Shape) -> list[int]:
    """Removes the operands at those positions, and returns them."""
    if not positions or len(set(positions)) < len(positions) or max(positions) >= len(operands):
        raise ArgumentError(f"the path cannot take {positions} from {len(operands)} operands")
    return [operands.pop(at) for at in sorted(positions, reverse=True)][::-1]


def _search(
    terms: Sequence[str], needed: set[str], sizes: dict[str, int], search: str
) -> Iterator[Shape]:
    labels = sorted(set().union(*terms))
    if len(terms) <= 2 or len(labels) > len(ascii_letters):
        yield tuple(range(len(terms)))
        return
    letters = str.maketrans("".join(labels), ascii_letters[: len(labels)])
    subscripts = f"{','.join(terms)}->{''.join(sorted(needed.intersection(labels)))}"
    blanks = [blank(tuple(max(int(sizes[label]), 1) for label in term)) for term in terms]
    option: Any = search, _NO_MEMORY_LIMIT
    yield from np.einsum_path(subscripts.translate(letters), *blanks, optimize=option)[0][1:]


def blank(shape: Shape) -> Any:
    """A NumPy array of that shape, which takes no memory."""
    return np.broadcast_to(False, shape)
