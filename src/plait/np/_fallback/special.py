"""The few names of NumPy's that need more than the general treatment."""

from typing import Any

import numpy

from plait.np._fallback.calling import Fallback
from plait.ops.core.attributes import warn

_call_vectorized = Fallback(numpy.vectorize.__call__, "vectorize")


class vectorize(numpy.vectorize):
    """NumPy's `vectorize`, which takes and returns Plait's arrays."""

    __module__ = "plait.np"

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


REPLACEMENTS = {"errstate": errstate, "seterr": seterr, "vectorize": vectorize}
