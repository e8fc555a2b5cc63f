"""`einsum` and `einsum_path`, in both of NumPy's ways to write the subscripts."""

from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy

from plait.engine._errors import ArgumentError, ArgumentTypeError, named
from plait.np._array import Array, ndarray
from plait.np._conversion import asarray, to_python
from plait.np._operators import op
from plait.np.linalg._calling import as_operands
from plait.np.rules.einsum import check_casting
from plait.np.rules.subscripts import blank, read_equation
from plait.ops.core import attributes

__all__ = ["einsum", "einsum_path"]

_LETTERS = ascii_uppercase + ascii_lowercase


def einsum(
    *operands: Any,
    out: Array = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Array:
    """The sums of products that subscripts describe: `einsum("ij,jk->ik", a, b)` is `a @ b`.

    Without "->", the result has the letters that occur once, in sorted order. A letter that an
    operand repeats selects a diagonal, and "..." stands for axes that broadcast. The subscripts can
    also be lists of integers, as in `einsum(a, [0, 1], b, [1, 2], [0, 2])`.

    Operands are always multiplied two at a time, in a cheap order. `optimize` can ask for the
    "optimal" order, or give one from `einsum_path`. One operand with nothing to sum gives a view.
    """
    subscripts, values = _read_arguments("einsum", operands)
    arrays = as_operands(*values)
    if out is not None or order != "K":
        with named("np.einsum"):
            order = attributes.choice("order", str(order or "K").upper(), ("C", "F", "A", "K"))
            if out is not None and not isinstance(out, ndarray):
                raise attributes.wrong_type("out", "an array of plait.np", out)
    if out is not None and dtype is None:
        dtype = numpy.result_type(*(each.dtype for each in (*arrays, out)))
    result = op.einsum(subscripts, *arrays, dtype=dtype, casting=casting, optimize=optimize)
    if out is not None:
        with named("np.einsum"):
            check_casting(result.dtype, out.dtype, casting)
            if result.shape != out.shape:
                raise ArgumentError(f"the result has shape {result.shape}, but out {out.shape}")
        out[...] = result
        return out
    if order in ("C", "F") and result.ndim > 1:
        flip = op.transpose if order == "F" else lambda array: array
        return flip(flip(result).ravel().reshape(flip(result).shape))
    return result


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order for the products of an `einsum`, and its report. It reads only the shapes."""
    subscripts, values = _read_arguments("einsum_path", operands)
    shapes = [each.shape if hasattr(each, "shape") else asarray(each).shape for each in values]
    with named("np.einsum_path"):
        read_equation(subscripts, shapes)
        try:
            return numpy.einsum_path(subscripts, *map(blank, shapes), optimize=optimize)
        except (TypeError, KeyError, IndexError, RuntimeError):
            raise attributes.wrong_type(
                "optimize", "a bool, a search or a path", optimize
            ) from None


def _read_arguments(name: str, arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts as text, and the operands."""
    if len(arguments) < 2:
        raise ArgumentError(f"np.{name}: it needs subscripts and at least one operand")
    if type(first := arguments[0]) is str:
        return first, arguments[1:]
    if isinstance(first, str | bytes):
        return str(first) if isinstance(first, str) else first.decode("latin-1"), arguments[1:]
    with named(f"np.{name}"):
        subscripts = ",".join(map(_as_text, arguments[1::2]))
        if len(arguments) % 2:
            subscripts += f"->{_as_text(arguments[-1])}"
    return subscripts, arguments[:-1:2]


def _as_text(sublist: Any) -> str:
    sublist = to_python(sublist)
    if isinstance(sublist, str) or not numpy.iterable(sublist):
        raise ArgumentTypeError(f"an operand needs a list of subscripts after it, not {sublist!r}")
    return "".join("..." if each is ... else _as_letter(to_python(each)) for each in sublist)


def _as_letter(subscript: Any) -> str:
    if isinstance(subscript, bool) or not hasattr(subscript, "__index__"):
        raise attributes.wrong_type("a subscript", "an integer or ...", subscript)
    if not 0 <= subscript < len(_LETTERS):
        raise ArgumentError(f"a subscript must be from 0 to {len(_LETTERS) - 1}, not {subscript}")
    return _LETTERS[int(subscript)]
