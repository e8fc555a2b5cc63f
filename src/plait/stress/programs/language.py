"""Programs as plain data. Each statement is one line of Python.

All arrays of a program have one dtype and one width, and belong to one face, `nd` or `np`.

- An int32 program is compared with NumPy. Wrapping arithmetic is exact on every device.
- A float program is compared with its own run in sync mode, bit for bit (P5). It also evaluates
  and differentiates formulas. It has no failures, since sync mode treats those differently.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from plait.engine._context import Context, cpu
from plait.stress.programs.formulas import Face, formula_source

FILE = "<program>"
DRAWN_BELOW = 1000
IMPORTS = """\
from contextlib import suppress; from numpy import arange, inf, nan, sin, subtract
import plait as mx; from plait import autograd, engine, nd, np, npx
"""
GRADIENT_FUNCTIONS = """\
def gradient(f, x, y):
    x, y = x.detach(), y.detach()
    x.attach_grad(); y.attach_grad()
    with autograd.record(): result = f(x, y)
    return sum(autograd.grad(result, [x, y]))
def backward(f, x, y, grad, grad_req):
    x = x.detach()
    autograd.mark_variables([x], [grad], grad_req)
    with autograd.record(): result = f(x, y)
    result.backward()
"""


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
    """A key of FORMS."""
    name: str = ""
    """The name that it binds, deletes or takes the result of."""
    target: Rows | None = None
    operands: tuple[Rows, ...] = ()
    rows: int = 0
    context: Context = cpu()
    number: int = 0
    indices: tuple[float, ...] = ()
    """Row numbers: of the target in a `put`, and otherwise of the first operand."""
    layers: tuple[str, ...] = ()
    """Its formula, as keys of LAYERS."""
    thread: int = 0


class Program(NamedTuple):
    statements: tuple[Statement, ...]
    width: int
    contexts: tuple[Context, ...]
    seed: int
    dtype: str = "int32"
    face: Face = "nd"

    @property
    def has_floats(self) -> bool:
        return self.dtype != "int32"

    def preamble(self) -> list[str]:
        """The lines before the first statement."""
        definitions = IMPORTS + (GRADIENT_FUNCTIONS if self.has_floats else "")
        seeds = (f"mx.random.seed({self.seed}, mx.{context})" for context in self.contexts)
        return [*definitions.splitlines(), "; ".join(seeds)]

    def source_of(self, statement: Statement) -> str:
        form, target = FORMS[statement.form], statement.target
        shape, first = (statement.rows, self.width), statement.number
        values = f"arange({first}, {first + statement.rows * self.width}).reshape{shape}"
        fields = statement._asdict() | {
            "face": self.face,
            "dtype": repr(self.dtype),
            "context": f"mx.{statement.context}",
            "on": f"{'ctx' if self.face == 'nd' else 'device'}=mx.{statement.context}",
            "into": f"{target}[:]" if target and target.key is None else target,
            "indices": list(statement.indices),
            "shape": shape,
            "values": f"sin({values})" if self.has_floats else values,
            "below": DRAWN_BELOW,
            "formula": formula_source(statement.layers, self.face),
        }
        template = form.np_template if self.face == "np" and form.np_template else form.template
        return template.format(*statement.operands, **fields)


class Form(NamedTuple):
    """A kind of statement."""

    effect: Literal["create", "overwrite", "update", "closure", "read", "other"]
    """An update depends on what its target held, and an overwrite does not."""
    template: str
    in_numpy: Callable[..., Any] = lambda *_: None
    """Takes the statement, the array to write if any, and the operands or the values drawn."""
    draws: bool = False
    np_template: str = ""
    """For the `np` face, if it needs other source."""


def _row_numbers(statement: Statement) -> list[int]:
    return [int(index) for index in statement.indices]


def _storing(compute: Callable[..., Any]) -> Callable[..., None]:
    return lambda s, out, *operands: np.copyto(out, compute(s, *operands), "unsafe")


def _count_up(s: Statement, out: Any) -> None:
    out.flat = np.arange(s.number, s.number + out.size)


_COPY = _storing(lambda s, x: x)
_ADD = _storing(lambda s, x, y: x + y)
_TAKE = _storing(lambda s, x: x[_row_numbers(s)])

FORMS = {
    "array": Form("create", "{name} = {face}.array({values}, dtype={dtype}, {on})", _count_up),
    "draw": Form(
        "create", "{name} = {face}.random.randint(0, {below}, {shape}, 'int32', {on})", _COPY, True
    ),
    "copy": Form("create", "{name} = {0}.copyto({context})", _COPY),
    "add": Form("create", "{name} = {0} + {1}", _ADD),
    "temporaries": Form(
        "create",
        "{name} = ({0} * 3 + {number}) * 5",
        _storing(lambda s, x: (x * 3 + s.number) * 5),
    ),
    "power": Form("create", "{name} = {0} ** 3", _storing(lambda s, x: x**3)),
    "take": Form("create", "{name} = {0}[{face}.array({indices}, {on})]", _TAKE),
    "assign": Form("overwrite", "{into} = {0}", _COPY),
    "fill": Form("overwrite", "{into} = {number}", _storing(lambda s: s.number)),
    "add out": Form("overwrite", "{face}.add({0}, {1}, out={target})", _ADD),
    "draw out": Form("overwrite", "nd.random.randint(0, {below}, out={target})", _COPY, True),
    "gather out": Form(
        "overwrite",
        "nd.gather_nd({0}, nd.array([{indices}], {on}), out={target})",
        _TAKE,
        np_template="np.take({0}, np.array({indices}, {on}), axis=0, out={target})",
    ),
    "subtract": Form("update", "{target} -= {0}", lambda s, out, x: np.subtract(out, x, out)),
    "scale": Form("update", "{target} *= 3", lambda s, out: np.multiply(out, 3, out)),
    "stripes": Form(
        "update", "{target}[..., ::2] = {number}", lambda s, out: out[..., ::2].fill(s.number)
    ),
    "put": Form(
        "update",
        "{target}[{face}.array({indices}, {on})] = {0}",
        lambda s, out, x: out.__setitem__(_row_numbers(s), x),
    ),
    "reading closure": Form(
        "closure", "{name} = engine.push(lambda x: x.sum().item(), [{0}])", lambda s, x: x.sum()
    ),
    "writing closure": Form(
        "closure",
        "{name} = engine.push(lambda x, y: subtract(x, y, out=y).sum().item(), [{0}], [{target}])",
        lambda s, out, x: np.subtract(x, out, out).sum(),
    ),
    "raising closure": Form("closure", "{name} = engine.push(lambda y: 1 // 0, writes=[{target}])"),
    "asnumpy": Form("read", "{0}.asnumpy()", lambda s, x: x),
    "wait_to_read": Form("read", "{0}.wait_to_read()"),
    "wait": Form("read", "engine.wait({0}, timeout=inf)"),
    "view": Form("other", "{name} = {0}"),
    "del": Form("other", "del {name}"),
    "result": Form("other", "{name}.result()"),
    "waitall": Form("other", "nd.waitall()"),
    # The rest occur only in float programs, which NumPy does not run.
    "normal": Form(
        "create",
        "{name} = nd.random.normal(0, 1, {shape}, {dtype}, {on})",
        draws=True,
        np_template="{name} = np.random.normal(0, 1, {shape}, {on}).astype({dtype})",
    ),
    "uniform out": Form("overwrite", "nd.random.uniform(-1, 1, out={target})", draws=True),
    "formula": Form("create", "{name} = ({formula})({0}, {1})"),
    "gradient": Form("create", "{name} = gradient({formula}, {0}, {1})"),
    "backward": Form("overwrite", "backward({formula}, {0}, {1}, {target}, 'write')"),
    "accumulate": Form("update", "backward({formula}, {0}, {1}, {target}, 'add')"),
}
