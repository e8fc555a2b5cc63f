"""Generates random programs. They have few arrays of few rows, so row ranges often overlap."""

import math
import random
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.engine._context import Context, cpu
from plait.stress.programs.formulas import LAYERS, Face
from plait.stress.programs.language import FORMS, Program, Rows, Statement

MAX_THREADS = 8
MAX_ROWS = 8
MAX_ARRAYS = 6
MAX_LAYERS = 3

# Each width with its weight. The narrowest arrays are stored inside their variable, and the kernels
# of the widest are cut into chunks. Widths are odd, so that `x[..., ::2]` spans whole rows.
WIDTHS = {3: 3, 7: 2, 161: 6, 1501: 5, 40_001: 0.3}

WEIGHTS = {
    "array": 1,
    "draw": 1,
    "copy": 3,
    "add": 3,
    "temporaries": 3,
    "power": 1,
    "take": 2,
    "assign": 12,
    "fill": 5,
    "add out": 4,
    "draw out": 1,
    "gather out": 2,
    "subtract": 10,
    "scale": 4,
    "stripes": 1,
    "put": 2,
    "reading closure": 2,
    "writing closure": 3,
    "raising closure": 0,
    "asnumpy": 2,
    "wait_to_read": 0.5,
    "wait": 1,
    "result": 1.5,
    "waitall": 0.3,
    "view": 3,
    "del": 2,
}
"""How often each form occurs in an int32 program."""

FORMULA_WEIGHTS = {"formula": 10, "gradient": 5, "backward": 4, "accumulate": 4}
FLOAT_WEIGHTS = {
    **WEIGHTS,
    **dict.fromkeys(["draw", "draw out", "temporaries", "power"], 0),  # for integers, or overflow
    **FORMULA_WEIGHTS,
    "normal": 1,
    "uniform out": 1,
    "fill": 1,
    "assign": 6,
}


class Array(NamedTuple):
    rows: int
    context: Context


def generate(
    rng: np.random.Generator, contexts: Sequence[Context], dtypes: Sequence[str] = ("int32",)
) -> Program:
    choices = random.Random(rng.integers(2**63).item())
    face: Face = "np" if rng.random() < 1 / 2 else "nd"
    dtype = dtypes[rng.integers(len(dtypes)).item()]
    contexts = tuple(dict.fromkeys([*contexts[:2], cpu()]))
    generator = _Generator(choices, contexts, face, has_floats=dtype != "int32")
    statements = generator.write(choices.choice([20, 50, 90]))
    width = choices.choices(list(WIDTHS), list(WIDTHS.values()))[0]
    return Program(statements, width, contexts, choices.randrange(1000), dtype, face)


class _Generator:
    def __init__(
        self, choices: random.Random, contexts: tuple[Context, ...], face: Face, has_floats: bool
    ) -> None:
        self.choices, self.contexts, self.face = choices, contexts, face
        self.threads = choices.randint(1, MAX_THREADS)
        self.failure_rate = 0 if has_floats else choices.choice([0, 0, 0.1, 0.4])
        self.weights = FLOAT_WEIGHTS if has_floats else WEIGHTS
        self.arrays: dict[str, Array] = {}
        self.futures: list[str] = []
        self.statements: list[Statement] = []

    def write(self, length: int) -> tuple[Statement, ...]:
        weights = self.weights | {"raising closure": 2 * self.failure_rate}
        for _ in range(2):
            self.create("array", MAX_ROWS, self.contexts[0])
        for form in self.choices.choices(list(weights), list(weights.values()), k=length):
            self.add(form)
        for future in self.futures:
            self.emit("result", name=future)
        for name in self.arrays:
            self.emit("asnumpy", operands=(Rows(name),))
        return tuple(self.statements)

    def add(self, form: str) -> None:
        rows, array = self.pick()
        effect = FORMS[form].effect
        if effect == "create" or form == "view":
            self.add_creation(form, rows, array)
        elif effect in ("overwrite", "update"):
            self.add_write(form, rows, array)
        elif effect == "closure":
            self.add_closure(form, rows, array)
        elif effect == "read":
            self.emit(form, operands=(rows,))
        elif form == "del" and len(self.arrays) > 2:
            self.delete(rows.name)
        elif form == "result" and self.futures:
            self.emit(form, name=self.futures.pop(self.choices.randrange(len(self.futures))))
        elif form == "waitall":
            self.emit(form)

    def add_creation(self, form: str, source: Rows, array: Array) -> None:
        rows, context = array
        if form in ("array", "draw", "normal", "copy"):
            context = self.choices.choice([self.contexts[0], *self.contexts])
        if form in ("array", "draw", "normal"):
            self.create(form, self.choices.randint(1, MAX_ROWS), context)
        elif form == "take":
            indices = self.pick_indices(self.choices.randint(1, MAX_ROWS), rows)
            self.create(form, len(indices), context, operands=(source,), indices=indices)
        else:
            others = (self.pick_like(array),) if form == "add" or form in FORMULA_WEIGHTS else ()
            self.create(form, rows, context, operands=(source, *others))
        if len(self.arrays) > MAX_ARRAYS:
            self.delete(self.choices.choice(list(self.arrays)[:-1]))

    def add_write(self, form: str, target: Rows, array: Array) -> None:
        operands: tuple[Rows, ...] = ()
        indices: tuple[float, ...] = ()
        if form == "gather out":
            source, whole = self.pick(context=array.context)
            operands, indices = (source,), self.pick_indices(array.rows, whole.rows)
        elif form == "put":
            source, part = self.pick(context=array.context)
            operands, indices = (source,), self.pick_indices(part.rows, array.rows)
        elif form == "add out" or form in FORMULA_WEIGHTS:
            operands = self.pick_like(array), self.pick_like(array)
        elif form in ("assign", "subtract"):
            context = None if form == "assign" else array.context  # assignment moves data
            operands = (self.pick(self.choices.choice([1, array.rows, array.rows]), context)[0],)
        if array.rows == 1 and form in ("assign", "fill") and isinstance(target.key, tuple):
            target = Rows(target.name, target.key[0])
        self.emit(form, target=target, operands=operands, indices=indices, context=array.context)

    def add_closure(self, form: str, rows: Rows, array: Array) -> None:
        self.futures.append(f"f{len(self.statements)}")
        self.emit(
            form,
            name=self.futures[-1],
            target=None if form == "reading closure" else rows,
            operands=() if form == "raising closure" else (self.pick_like(array),),
        )

    def create(self, form: str, rows: int, context: Context, **fields: Any) -> None:
        name = f"a{len(self.statements)}"
        self.arrays[name] = Array(rows, context)
        self.emit(form, name=name, rows=rows, context=context, **fields)

    def delete(self, name: str) -> None:
        del self.arrays[name]
        self.emit("del", name=name)

    def emit(self, form: str, **fields: Any) -> None:
        number, thread = self.choices.randrange(1, 100), self.choices.randrange(self.threads)
        if form in FORMULA_WEIGHTS:
            count = self.choices.randint(1, MAX_LAYERS)
            fields["layers"] = tuple(self.choices.sample(list(LAYERS), count))
        self.statements.append(Statement(form, number=number, thread=thread, **fields))

    def pick(self, count: int = 0, context: Context | None = None) -> tuple[Rows, Array]:
        """Picks rows of a random array: `count` of them, and on `context`, if those are given."""
        fitting = [
            (name, array)
            for name, array in self.arrays.items()
            if array.rows >= count and context in (None, array.context)
        ]
        name, array = self.choices.choice(fitting)
        count = count or min(array.rows, self.choices.choice([1, 1, 1, 2, 2, 3, 5, MAX_ROWS]))
        start = self.choices.randint(0, array.rows - count)
        is_whole_array = count == array.rows and self.choices.random() < 0.8
        return Rows(name, None if is_whole_array else (start, start + count)), Array(
            count, array.context
        )

    def pick_like(self, array: Array) -> Rows:
        return self.pick(*array)[0]

    def pick_indices(self, count: int, size: int) -> tuple[float, ...]:
        indices: list[float] = [self.choices.randrange(-size, size) for _ in range(count)]
        if self.choices.random() < self.failure_rate:
            bad = self.choices.choice([size, size, -size - 1, 1_000_000, math.nan, -math.inf])
            if self.face == "np" and not math.isfinite(bad):  # its indices must be integers
                bad = size
            indices[self.choices.randrange(count)] = bad
        return tuple(indices)
