"""`x.flags` and `x.setflags`."""

from typing import Any

from plait.np._array import ndarray
from plait.np._scalars import Scalar
from plait.ops.core.attributes import warn
from plait.ops.core.gradients import spec_of

_NAMES = "c_contiguous", "f_contiguous", "owndata", "writeable", "aligned", "writebackifcopy"
_LETTERS = dict(zip("CFOWAX", _NAMES, strict=True))


class Flags:
    """How an array lies in memory, by attribute or as in `flags["C_CONTIGUOUS"]`."""

    def __init__(self, array: ndarray) -> None:
        spec = spec_of(array)
        row_major = spec.is_contiguous
        column_major = spec.view(spec.shape[::-1], spec.strides[::-1]).is_contiguous
        is_view = array._base is not None and not isinstance(array, Scalar)
        vars(self).update(
            c_contiguous=row_major,
            contiguous=row_major,
            f_contiguous=column_major,
            fortran=column_major,
            forc=row_major or column_major,
            fnc=column_major and not row_major,
            owndata=not is_view and not array._is_detached,
            writeable=not spec.may_overlap_itself,
            aligned=True,
            writebackifcopy=False,
        )

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self[name]}\n" for name in _NAMES)

    def __getitem__(self, key: str) -> Any:
        return vars(self)[_LETTERS.get(key, key.lower())]

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, _LETTERS.get(key, key.lower()), value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "writeable":
            raise AttributeError(f"the flag {name!r} cannot be set")
        if not value:
            warn("Plait has no read-only arrays, so this one can still be written to")


def setflags(self: ndarray, write: Any = None, align: Any = None, uic: Any = None) -> None:
    """Changes nothing, and warns if it is asked to make the array read-only."""
    if write is not None:
        Flags(self)["writeable"] = write
