"""Programs as plain data. Each statement is one line of Python, and has a meaning in NumPy.

All arrays of a program are int32 and of one width. Wrapping arithmetic is exact on every device,
and never sinks into a NaN that would hide a wrong order.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from plait.engine._context import Context, cpu

FILE = "<program>"
DRAWN_BELOW = 1000
IMPORTS = (
    "from contextlib import suppress; from numpy import arange, inf, nan, subtract",
    "import plait as mx; from plait import engine, nd",
)


class Rows(NamedTuple):
    """An array, one of its rows, or a range of them."""

    name: str
    key: int | tuple[int, int] | None = None

    def __str__(self) -> str:
        if isinstance(self.key, tuple):
            return f"{self.name}[{self.key[0]}:{self.key[1]}]"
        return self.name if self.key is None else f"{self.name}[{self.key}]"


class Statement(NamedTuple):
    form: str
    name: str = ""
    """The name that it binds, or else the one that it deletes or takes the result of."""
    target: Rows | None = None
    operands: tuple[Rows, ...] = ()
    rows: int = 0
    context: Context = cpu()
    number: int = 0
    indices: tuple[float, ...] = ()
    """Of rows: those of the target in a `put`, and otherwise those of the first operand."""
    thread: int = 0

    def source(self, width: int) -> str:
        context, target = f"mx.{self.context}", self.target
        fields = self._asdict() | {
            "context": context,
            "into": f"{target}[:]" if target and target.key is None else target,
            "indices": list(self.indices),
            "shape": (self.rows, width),
            "end": self.number + self.rows * width,
            "below": DRAWN_BELOW,
        }
        return FORMS[self.form].template.format(*self.operands, **fields)


class Program(NamedTuple):
    statements: tuple[Statement, ...]
    width: int
    contexts: tuple[Context, ...]
    seed: int

    def preamble(self) -> list[str]:
        seeds = (f"mx.random.seed({self.seed}, mx.{context})" for context in self.contexts)
        return [*IMPORTS, "; ".join(seeds)]


class Form(NamedTuple):
    effect: Literal["create", "overwrite", "update", "closure", "read", "other"]
    """Unlike an update, an overwrite does not depend on what its target held."""
    template: str
    meaning: Callable[..., Any] = lambda *_: None
    """Takes the statement, the array to write if any, and the operands or the values drawn."""
    draws: bool = False


def _picked(statement: Statement) -> list[int]:
    return [int(index) for index in statement.indices]


def _store(values: Callable[..., Any]) -> Callable[..., None]:
    return lambda s, out, *operands: np.copyto(out, values(s, *operands), "unsafe")


def _count_up(s: Statement, out: Any) -> None:
    out.flat = np.arange(s.number, s.number + out.size)


_COPY = _store(lambda s, x: x)
_TAKE = _store(lambda s, x: x[_picked(s)])

FORMS = {
    "array": Form(
        "create",
        "{name} = nd.array(arange({number}, {end}).reshape{shape}, {context}, 'int32')",
        _count_up,
    ),
    "draw": Form(
        "create", "{name} = nd.random.randint(0, {below}, {shape}, ctx={context})", _COPY, True
    ),
    "copy": Form("create", "{name} = {0}.copyto({context})", _COPY),
    "add": Form("create", "{name} = {0} + {1}", _store(lambda s, x, y: x + y)),
    "temporaries": Form(
        "create", "{name} = ({0} * 3 + {number}) * 5", _store(lambda s, x: (x * 3 + s.number) * 5)
    ),
    "power": Form("create", "{name} = {0} ** 3", _store(lambda s, x: x**3)),
    "take": Form("create", "{name} = {0}[nd.array({indices}, {context})]", _TAKE),
    "assign": Form("overwrite", "{into} = {0}", _COPY),
    "fill": Form("overwrite", "{into} = {number}", _store(lambda s: s.number)),
    "add out": Form("overwrite", "nd.add({0}, {1}, out={target})", _store(lambda s, x, y: x + y)),
    "draw out": Form("overwrite", "nd.random.randint(0, {below}, out={target})", _COPY, True),
    "gather out": Form(
        "overwrite", "nd.gather_nd({0}, nd.array([{indices}], {context}), out={target})", _TAKE
    ),
    "subtract": Form("update", "{target} -= {0}", lambda s, out, x: np.subtract(out, x, out)),
    "scale": Form("update", "{target} *= 3", lambda s, out: np.multiply(out, 3, out)),
    "stripes": Form(
        "update", "{target}[..., ::2] = {number}", lambda s, out: out[..., ::2].fill(s.number)
    ),
    "put": Form(
        "update",
        "{target}[nd.array({indices}, {context})] = {0}",
        lambda s, out, x: out.__setitem__(_picked(s), x),
    ),
    "peek": Form(
        "closure", "{name} = engine.push(lambda x: int(x.sum()), [{0}])", lambda s, x: x.sum()
    ),
    "poke": Form(
        "closure",
        "{name} = engine.push(lambda x, y: int(subtract(x, y, out=y).sum()), [{0}], [{target}])",
        lambda s, out, x: np.subtract(x, out, out).sum(),
    ),
    "raise": Form("closure", "{name} = engine.push(lambda y: 1 // 0, writes=[{target}])"),
    "asnumpy": Form("read", "{0}.asnumpy()", lambda s, x: x),
    "wait_to_read": Form("read", "{0}.wait_to_read()"),
    "wait": Form("read", "engine.wait({0}, timeout=inf)"),
    "view": Form("other", "{name} = {0}"),
    "del": Form("other", "del {name}"),
    "result": Form("other", "{name}.result()"),
    "waitall": Form("other", "nd.waitall()"),
}
