"""NumPy's own generators, with Plait's arrays as arguments and results. They draw at the call."""

import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy

from plait import _core
from plait.engine._errors import AutogradError
from plait.np._conversion import asarray, first_device, needs_gradient
from plait.np._scalars import Scalar
from plait.ops.core.dtypes import ALL_DTYPES

if TYPE_CHECKING:  # their stubs promise NumPy's arrays
    _RandomState = Any
    _Generator = Any
else:
    _RandomState, _Generator = numpy.random.RandomState, numpy.random.Generator


def draw(function: Callable[..., Any], /, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    """Calls a function of `numpy.random`, or a method of one of its generators."""
    given = [*args, *kwargs.values()]
    if needs_gradient(given):
        raise AutogradError(
            f"np.random.{function.__name__} runs NumPy's code, through which no gradient flows. "
            "Pass x.detach()"
        )
    copies = [_on_host(value) for value in given]
    result = function(*copies[: len(args)], **dict(zip(kwargs, copies[len(args) :], strict=True)))
    for value, copy in zip(given, copies, strict=True):
        is_out = result is copy and copy is not None and isinstance(copy, numpy.ndarray)
        if (is_out or function.__name__ == "shuffle") and isinstance(value, _core.Array):
            value[...] = copy  # type: ignore[index]
        if is_out:
            return value
    is_ours = type(result) is numpy.ndarray and result.dtype in ALL_DTYPES
    return asarray(result, device=device or first_device(given)) if is_ours else result


def _on_host(value: Any) -> Any:
    if isinstance(value, Scalar):
        return value.asscalar()
    return numpy.asarray(value) if isinstance(value, _core.Array) else value


def _installed_caller() -> str | None:
    """The installed package whose code has called Plait, or None if it is not an installed one."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("plait."):
        frame = frame.f_back
    if "-packages/" not in frame.f_code.co_filename:
        return None
    return str(frame.f_globals.get("__name__")).partition(".")[0]


class Wrapper:
    """Mixed into NumPy's classes, since libraries accept only those as a `random_state`.

    Such a library gets NumPy's arrays, which its compiled code needs. The draws are made by a plain
    twin on the same bit generator, because NumPy's methods call one another.
    """

    _twin: Any
    _owner: str | None

    def _wrap(self, twin: Any) -> None:
        self._twin, self._owner = twin, _installed_caller()
        super().__init__(twin._bit_generator)  # type: ignore[call-arg]

    def __reduce__(self) -> tuple[Any, ...]:
        return wrapped, (self._twin,)


def _forward_methods(cls: type, numpys: type) -> None:
    def forwarder(name: str) -> Callable[..., Any]:
        def method(self: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
            function = getattr(self._twin, name)
            if _installed_caller() not in (None, self._owner):
                return function(*args, **kwargs)
            result = draw(function, *args, **kwargs)
            return [*map(wrapped, result)] if name == "spawn" else result

        method.__name__, method.__qualname__ = name, f"{cls.__name__}.{name}"
        method.__doc__ = f"`numpy.random.{numpys.__name__}.{name}`, with Plait's arrays."
        return method

    for name, member in vars(numpys).items():
        if not name.startswith("_") and inspect.isroutine(member):
            setattr(cls, name, forwarder(name))


class RandomState(Wrapper, _RandomState):  # type: ignore[misc]
    """NumPy's legacy generator, with NumPy's numbers for a seed."""

    __module__ = "plait.np.random"

    def __init__(self, seed: Any = None) -> None:
        self._wrap(numpy.random.RandomState(_on_host(seed)))


class NumPyGenerator(Wrapper, _Generator):  # type: ignore[misc]
    """NumPy's `Generator`, with NumPy's numbers for a bit generator."""

    def __init__(self, bit_generator: Any) -> None:
        self._wrap(numpy.random.Generator(bit_generator))


_forward_methods(RandomState, numpy.random.RandomState)
_forward_methods(NumPyGenerator, numpy.random.Generator)


def wrapped(twin: Any) -> Any:
    """One of NumPy's generators, giving Plait's arrays. Pickles refer to this function."""
    if isinstance(twin, Wrapper):
        return twin
    cls: Any = RandomState if isinstance(twin, numpy.random.RandomState) else NumPyGenerator
    generator = cls.__new__(cls)
    generator._wrap(twin)
    return generator
