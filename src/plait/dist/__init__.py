"""`plait.dist`: one script on several machines, through MPI.

Under `mpiexec`, importing this joins the other ranks. Otherwise the process is the only rank.
"""

import numbers
from collections.abc import Callable

from plait import _core
from plait.autograd._graph import base_of, is_tracked
from plait.dist import _launch
from plait.dist._collectives import REDUCTIONS, Allreduce, Broadcast, Collective
from plait.engine._errors import (
    ArgumentError,
    ArgumentTypeError,
    AutogradError,
    PlaitError,
    named,
)

__all__ = ["allreduce", "broadcast", "rank", "size"]

_world = _launch.join()


def rank() -> int:
    """This process's number, from 0 to `size() - 1`."""
    return _world.rank if _world else 0


def size() -> int:
    """How many ranks there are."""
    return _world.size if _world else 1


def allreduce(x: _core.Array, op: str = "sum") -> None:
    """Replace `x`, on every rank, by its "sum", "mean", "prod", "max" or "min" over the ranks.

    Every rank must call the same collectives in the same order. The call returns at once, unless
    MPI was started with MPI_THREAD_SERIALIZED.
    """

    def make_collective() -> Collective:
        if not isinstance(op, str) or op not in REDUCTIONS:
            raise ArgumentError(f"op must be one of {', '.join(map(repr, REDUCTIONS))}, not {op!r}")
        if op == "mean" and x._dtype.kind not in "fc":
            raise ArgumentTypeError(f"a mean in place needs floats, not {x._dtype}")
        return Allreduce(op)

    _call("allreduce", x, make_collective)


def broadcast(x: _core.Array, root: int = 0) -> None:
    """Replace `x`, on every rank, by its values on the rank `root`.

    Every rank must call the same collectives in the same order. The call returns at once, unless
    MPI was started with MPI_THREAD_SERIALIZED.
    """

    def make_collective() -> Collective:
        if not isinstance(root, numbers.Integral) or isinstance(root, bool):
            raise ArgumentTypeError(f"root must be an integer, not {root!r}")
        if not 0 <= root < size():
            raise ArgumentError(f"root must be a rank from 0 to {size() - 1}, not {root}")
        return Broadcast(int(root))

    _call("broadcast", x, make_collective)


def _call(name: str, x: _core.Array, make_collective: Callable[[], Collective]) -> None:
    _core.begin_call(name)
    if _world is None:
        _check_arguments(name, x, make_collective)
        return
    try:
        try:
            collective = _check_arguments(name, x, make_collective)
        except PlaitError as error:
            _world.decline(error)
            raise
        _world.submit(collective, x)
        _world.wait_if_serialized()
    except BaseException:  # not `finally`, because an interrupt may have ended the wait above
        _world.wait_if_serialized()
        raise


def _check_arguments(
    name: str, x: _core.Array, make_collective: Callable[[], Collective]
) -> Collective:
    with named(name):
        _check_writable(x)
        return make_collective()


def _check_writable(x: object) -> None:
    if not isinstance(x, _core.Array):
        kind = type(x)
        raise ArgumentTypeError(f"x must be a Plait array, not {kind.__module__}.{kind.__name__}")
    if _core.is_recording() and is_tracked(base_of(x)):
        raise AutogradError(
            "while recording, a variable or a recorded result cannot be changed in place. "
            "Do it outside `autograd.record()`, or on a detached copy"
        )
