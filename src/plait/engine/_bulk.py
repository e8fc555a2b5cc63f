"""MXNet's hint to queue operators in groups. Plait runs cheap ones inline, and needs no hint."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from plait.engine._context import whole


class _Bulk(threading.local):
    size = 0


_bulk = _Bulk()


def set_bulk_size(size: int) -> int:
    """Returns the size that this thread set last. The size has no effect in Plait."""
    previous, _bulk.size = _bulk.size, whole(size, "set_bulk_size: the size")
    return previous


@contextmanager
def bulk(size: int) -> Iterator[None]:
    """`set_bulk_size` for a block."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
