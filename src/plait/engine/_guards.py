"""Debug mode for closures: each gets copies of its arrays, between guard bytes."""

import gc
import sys
import weakref
from typing import Any

import numpy as np

from plait.engine._errors import DebugError, NaNError
from plait.engine._views import Footprint, View

GUARD_BYTES = 4096

POISON = 0xFF
"""A NaN in every float dtype, and -1 or 255 in the integers."""


def has_nan(xp: Any, values: View) -> bool:
    return values.dtype.kind in "fc" and bool(xp.isnan(values).any())


def _has_computed_nan(xp: Any, values: View) -> bool:
    """The poison in memory that nobody has written yet does not count."""
    if values.dtype.kind == "c":
        return _has_computed_nan(xp, values.real) or _has_computed_nan(xp, values.imag)
    if values.dtype.kind != "f":
        return False
    is_poison = values.view(f"i{values.dtype.itemsize}") == -1
    return bool((xp.isnan(values) & ~is_poison).any())


class GuardedCopy:
    """A copy of one view, between guard bytes."""

    def __init__(self, xp: Any, original: View, label: str, is_read: bool) -> None:
        self._xp, self._original, self.label, self._is_read = xp, original, label, is_read
        self._buffer = xp.full(original.nbytes + 2 * GUARD_BYTES, POISON, np.uint8)
        self._weak_buffer = weakref.ref(_owner(self._buffer))
        xp.copyto(self._contents(), original)

    def view(self) -> View:
        view = self._contents()
        if self._is_read and self._xp is np:
            view.flags.writeable = False
        return view

    def check_and_store(self) -> None:
        """Checks what the closure did, and stores what it wrote."""
        xp, buffer = self._xp, self._buffer
        for side, guard in ("before", buffer[:GUARD_BYTES]), ("past", buffer[-GUARD_BYTES:]):
            if bool((guard != POISON).any()):
                raise DebugError(f"the closure wrote {side} {self.label}")
        if not self._is_read:
            xp.copyto(self._original, self._contents())
            return
        before = xp.ascontiguousarray(self._original).reshape(-1).view(np.uint8)
        if bool((buffer[GUARD_BYTES:-GUARD_BYTES] != before).any()):
            raise DebugError(f"the closure changed {self.label}. Declare it in writes")

    def check_not_kept(self) -> None:
        del self._buffer
        if self._weak_buffer() is not None:
            gc.collect()
        if self._weak_buffer() is not None and not _is_in_debugger():
            raise DebugError(
                f"the closure kept a view of {self.label}, which later tasks may change. "
                "Keep a copy instead"
            )

    def _contents(self) -> View:
        inside = self._buffer[GUARD_BYTES:-GUARD_BYTES]
        return inside.view(self._original.dtype).reshape(self._original.shape)


class GuardedViews:
    """The guarded copies for one run of a closure."""

    def __init__(self, xp: Any, reads: list[View], writes: list[View], checks_nan: bool) -> None:
        self._xp, self._reads, self._writes = xp, reads, writes
        self._checks_nan = checks_nan and not (
            any(has_nan(xp, view) for view in reads)
            or any(_has_computed_nan(xp, view) for view in writes)
        )
        # Writes that overlap must see each other, so those keep their own memory.
        written = Footprint(writes)
        shared = {id(view) for view in writes if written.count_overlaps(view) > 1}
        self._guarded = {
            id(view): GuardedCopy(xp, view, f"{kind}[{at}], of shape {view.shape}", kind == "reads")
            for kind, views in (("reads", reads), ("writes", writes))
            for at, view in enumerate(views)
            if id(view) not in shared
        }

    def substitute(self, views: list[View]) -> list[View]:
        return [self._guarded[id(v)].view() if id(v) in self._guarded else v for v in views]

    def check_and_store(self) -> None:
        for guarded in self._guarded.values():
            guarded.check_and_store()
        for at, view in enumerate(self._writes if self._checks_nan else ()):
            if _has_computed_nan(self._xp, view):
                raise NaNError(f"the closure put a NaN in writes[{at}], and was given none")

    def check_not_kept(self) -> None:
        for guarded in self._guarded.values():
            guarded.check_not_kept()


def _owner(array: View) -> View:
    """The array that owns the memory, which every view of it keeps alive."""
    return array if array.base is None else _owner(array.base)


def _is_in_debugger() -> bool:
    """A debugger holds on to the variables of the frames that it has stopped in."""
    bdb = sys.modules.get("bdb")
    return bdb is not None and _has_instance(bdb.Bdb)


def _has_instance(kind: type) -> bool:
    """Whether a class that is written in Python, or a subclass, has an instance.

    `gc.get_objects` would also hold the tuples that other threads are building, which breaks them.
    """
    found = any(type(item) is kind for item in gc.get_referrers(kind))
    return found or any(map(_has_instance, type.__subclasses__(kind)))
