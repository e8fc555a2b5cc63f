"""Hands NumPy the calls that Plait's own functions refuse for a dtype, an option or a keyword.

Such a refusal is a TypeError, and comes before any work. If NumPy refuses too, the user gets
Plait's error. A call with an operand such as a Series or a masked array goes straight to NumPy.
"""

import inspect
from contextlib import suppress
from functools import cache, wraps
from operator import attrgetter
from types import ModuleType
from typing import Any

import numpy

from plait import _core
from plait.engine._errors import ArgumentTypeError, AutogradError, UnsupportedError
from plait.np._conversion import with_native_front
from plait.np._fallback.calling import Fallback, Function
from plait.np._foreign import leaves_to_numpy
from plait.np.rules.options import context_of
from plait.ops.core.sizes import Size
from plait.ops.core.specs import Number, Spec

# These take anything, and are called too often to pay for a wrapper.
_NEVER_REFUSE = ("isscalar", "ndim", "shape", "size")

# These are asked to convert, and so take a Series for its values.
_CONVERTERS = ("array", "asarray", "ascontiguousarray", "asfortranarray", "from_dlpack")

_SIMPLE = frozenset({bool, float, int, str, type, type(None)})

_DEVICE_IS_ONLY_OURS = ("array", "identity", "ndarray.astype", "tri")


@cache
def counterpart(path: str) -> Fallback | None:
    """What calls `numpy.<path>`, if there is such a function."""
    try:
        function = attrgetter(path)(numpy)
    except AttributeError:
        return None
    owner, _, name = path.rpartition(".")
    return Fallback.of_method(name) if owner == "ndarray" else Fallback(function, path)


def hand_over(path: str | None, refusal: list[TypeError], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `numpy.<path>` with the arguments that Plait's function has refused.

    This takes the error out of `refusal`. Were a frame to keep it, that would make a cycle with its
    traceback, which would keep the arrays alive.
    """
    try:
        if path is None or (fallback := counterpart(path)) is None:
            raise refusal.pop()
        try:
            if not kwargs and not isinstance(refusal[0], UnsupportedError):
                _try_without_values(fallback, args)
            if (device := kwargs.get("device")) is None:
                return fallback.call(args, kwargs)
            kwargs["device"] = "cpu"  # so that NumPy refuses it where neither takes it
            if path in _DEVICE_IS_ONLY_OURS:
                del kwargs["device"]
            return fallback.call(args, kwargs, context_of(device))
        except TypeError as error:
            raise refusal.pop() from (None if isinstance(error, ArgumentTypeError) else error)
        except AutogradError as error:
            raise AutogradError(f"{refusal[0]}. {error}") from None
    finally:
        refusal.clear()


class Refusals:
    """The calls that one rule has lately refused. Asking it again would cost more than the call."""

    LIMIT = 64

    def __init__(self) -> None:
        self._known: dict[object, tuple[type[TypeError], str]] = {}

    def find(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> TypeError | None:
        """The arguments are as the rule gets them."""
        found = self._known.get(_key_of(args, kwargs)) if self._known else None
        return found[0](found[1]) if found else None

    def add(self, args: tuple[Any, ...], kwargs: dict[str, Any], error: TypeError) -> None:
        if len(self._known) >= self.LIMIT:
            self._known.clear()
        if key := _key_of(args, kwargs):
            self._known[key] = type(error), str(error)


def _key_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...] | None:
    """All that a rule can see of a call, or None if an argument is not of a simple kind."""
    key: list[Any] = [_core.is_recording(), *kwargs]
    for each in (*args, *kwargs.values()):
        kind = type(each)
        if kind is Spec and not (each.strides and type(each.strides[0]) is Size):
            key.append((each.shape, each.strides, each.dtype, each.context, each.overlap))
        elif kind is Number:
            key.append((kind, each.type))
        elif (
            kind in _SIMPLE
            or isinstance(each, numpy.dtype)
            or (kind is tuple and all(type(item) is int for item in each))
        ):
            key.append((kind, each))
        else:
            return None
    return tuple(key)


def _try_without_values(fallback: Fallback, args: tuple[Any, ...]) -> None:
    """Raises NumPy's TypeError for these dtypes, so that a call that both refuse does not wait."""
    if not all(isinstance(each, _core.Array | int | float | numpy.number) for each in args):
        return
    small = [numpy.ones((1,) * x.ndim, x._dtype) if isinstance(x, _core.Array) else x for x in args]
    with suppress(ArithmeticError, IndexError, ValueError), numpy.errstate(all="ignore"):
        if fallback.function(*small) is NotImplemented:
            raise ArgumentTypeError


def extend(functions: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Versions of the Python functions among these, which hand over what they refuse.

    NumPy has each under `prefix` and its name. Operators hand over as they plan, and Plait's own
    code goes on calling the originals, whose results are always its arrays.
    """
    extended = {}
    for name, function in functions.items():
        if name in ("array", "asanyarray", "asarray"):
            extended[name] = with_native_front(_handing_over(function, name))
        elif inspect.isfunction(function) and name not in _NEVER_REFUSE:
            extended[name] = _handing_over(function, prefix + name)
    return extended


def extend_submodule(module: ModuleType) -> None:
    """Replaces the functions of a module such as `np.linalg` by those that `extend` gives."""
    functions = {name: getattr(module, name) for name in module.__all__}
    vars(module).update(extend(functions, module.__name__.removeprefix("plait.np.") + "."))


def _handing_over(function: Function, path: str) -> Function:
    converts = path in _CONVERTERS

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not converts and leaves_to_numpy(args, kwargs) and (fallback := counterpart(path)):
            return fallback.call(args, kwargs)
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            # Any other TypeError is the user's own, or the failure of an earlier task.
            if not (isinstance(error, ArgumentTypeError) or _is_unfit(function, args, kwargs)):
                raise
            refusal = [error]
        return hand_over(path, refusal, *args, **kwargs)

    module, _, wrapper.__name__ = f"plait.np.{path}".rpartition(".")
    wrapper.__module__, wrapper.__qualname__ = module, wrapper.__name__  # for pickles
    return wrapper


def _is_unfit(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return True
    return False
