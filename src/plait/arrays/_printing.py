"""NumPy's text for an array. Of a large one, only the elements that are shown are read."""

from typing import Any

import numpy as np

from plait import _core

_PREFIX = "array("


def array_str(array: Any) -> str:
    if not _is_abbreviated(array):
        return str(array.asnumpy())
    return np.array2string(_edges(array), threshold=0)


def array_repr(array: Any) -> str:
    options = np.get_printoptions()
    if not _is_abbreviated(array) or options.get("override_repr"):
        return repr(array.asnumpy())
    text = _PREFIX + np.array2string(
        _edges(array), separator=", ", prefix=_PREFIX, suffix=")", threshold=0
    )
    # Whether the shape and the dtype follow depends on NumPy's version, so NumPy is asked.
    zeros = np.broadcast_to(array._dtype.type(0), array.shape)
    ending = repr(zeros).rpartition("]")[2].lstrip(", \n")
    if ending == ")":
        return text + ending
    fits = len(text.rpartition("\n")[2]) + len(f", {ending}") <= options["linewidth"]
    return text + (", " if fits else ",\n" + " " * len(_PREFIX)) + ending


def _is_abbreviated(array: Any) -> bool:
    options = np.get_printoptions()
    longest = max(array.shape, default=0)
    return bool(array.size > options["threshold"] and 0 < 2 * options["edgeitems"] < longest)


def _edges(array: Any) -> Any:
    """A host copy of both ends of each axis, with one element between them for NumPy to omit."""
    _core.check_may_wait("reading an array")
    count = np.get_printoptions()["edgeitems"]
    positions = [
        np.r_[: count + 1, size - count : size] if size > 2 * count else np.arange(size)
        for size in array.shape
    ]
    return array.detach()[np.ix_(*positions)].asnumpy()
