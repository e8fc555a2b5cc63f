"""The few names of NumPy's that need more than the general treatment."""

from typing import Any

import numpy

from plait import _core
from plait.np._fallback.calling import Fallback, Function
from plait.ops.core.attributes import warn

_call_vectorized = Fallback(numpy.vectorize.__call__, "vectorize")


class vectorize(numpy.vectorize):
    """NumPy's `vectorize`, which takes and returns Plait's arrays."""

    __module__ = "plait.np"  # type: ignore[assignment]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call_vectorized.call((self, *args), kwargs)


class errstate(numpy.errstate):
    """NumPy's `errstate`. It governs NumPy's own code, since Plait's operators never warn."""

    __module__ = "plait.np"
    __slots__ = ()

    def __init__(self, **modes: Any) -> None:
        super().__init__(**modes)
        _warn_if_unheeded("errstate", [mode for name, mode in modes.items() if name != "call"])


def seterr(
    all: Any = None, divide: Any = None, over: Any = None, under: Any = None, invalid: Any = None
) -> Any:
    """NumPy's `seterr`. It governs NumPy's own code, since Plait's operators never warn."""
    _warn_if_unheeded("seterr", [all, divide, over, under, invalid])
    return numpy.seterr(all, divide, over, under, invalid)


seterr.__module__ = "plait.np"


def _warn_if_unheeded(name: str, modes: list[Any]) -> None:
    """A program that expects an exception or a callback would otherwise go wrong in silence."""
    if unheeded := [mode for mode in modes if mode in ("raise", "call", "log")]:
        warn(
            f"np.{name}: Plait's operators ignore {unheeded[0]!r}, and give inf or NaN. Test the "
            "result with np.isfinite, or use engine.debug(check_nan=True)"
        )


def _iterating(name: str, position: int) -> Function:
    """An iterator writes after the call has returned. `position` is that of `op_flags`."""

    def make(op: Any, *args: Any, **kwargs: Any) -> Any:
        flags = args[position - 1] if len(args) >= position else kwargs.get("op_flags")
        if "write" in repr(flags):
            op = [*map(_to_write, op)] if isinstance(op, list | tuple) else _to_write(op)
        return getattr(numpy, name)(op, *args, **kwargs)

    make.__module__, make.__name__, make.__qualname__ = "plait.np", name, name
    make.__doc__ = f"NumPy's `{name}`. To write, it shares memory with Plait's arrays."
    return make


_count_write = Fallback(lambda out: None, "nditer")


def _to_write(operand: Any) -> Any:
    if not isinstance(operand, _core.Array):
        return operand
    _count_write.call((), {"out": operand})  # so that autograd knows of it
    return numpy.asarray(operand, copy=False)


REPLACEMENTS = {
    "errstate": errstate,
    "nditer": _iterating("nditer", 2),
    "nested_iters": _iterating("nested_iters", 3),
    "seterr": seterr,
    "vectorize": vectorize,
}
