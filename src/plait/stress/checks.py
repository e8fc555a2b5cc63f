"""How a scenario says that the engine did something wrong."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

E = TypeVar("E", bound=BaseException)

HostArray = np.ndarray[Any, Any]


class Mismatch(Exception):
    """The engine did something other than it promises."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Mismatch(message)


def require_equal(what: str, found: object, expected: object) -> None:
    if difference := first_difference(found, expected):
        raise Mismatch(f"{what}: {difference}")


def require_raises(kind: type[E], words: str, action: Callable[[], object]) -> E:
    """Returns the error that `action` raises, whose message must contain `words`."""
    try:
        action()
    except kind as error:
        require(words in str(error), f"expected {words!r} in the error {error!r}")
        return error
    raise Mismatch(f"no {kind.__name__} was raised" + (f" for {words!r}" if words else ""))


def first_difference(found: object, expected: object, oracle: str = "NumPy") -> str | None:
    """Describes the first element that differs. Floats of one dtype must have the same bits."""
    ours, theirs = np.asarray(found), np.asarray(expected)
    if ours.shape != theirs.shape:
        return f"the shape is {ours.shape}, where {oracle} has {theirs.shape}"
    if ours.dtype == theirs.dtype and ours.dtype.kind == "f":
        differs = ours.view(f"u{ours.itemsize}") != theirs.view(f"u{ours.itemsize}")
    else:
        differs = ours != theirs
    if not differs.any():
        return None
    index = tuple(np.argwhere(differs)[0].tolist()) if ours.ndim else ()
    element = f"element {list(index)}" if index else "the result"
    return f"{element} is {ours[index]}, where {oracle} has {theirs[index]}"


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Mismatch) else f"{type(error).__name__}: {error}"
