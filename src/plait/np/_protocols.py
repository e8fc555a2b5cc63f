"""How NumPy's own functions, and libraries written for the array API, reach `plait.np`."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy

from plait import _core
from plait.engine._errors import ArgumentError, UnsupportedError
from plait.np._array import ndarray
from plait.np._conversion import arrays_in
from plait.np._fallback.calling import Fallback
from plait.np._libraries import is_pandas
from plait.np._scalars import SCALAR_CLASSES
from plait.np._scikit_learn import numpy_for_estimator
from plait.ops.core.dtypes import ALL_DTYPES

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

Function = Callable[..., Any]

# Operands that need none of the checks below. `numpy.float64(2) * x` has only these.
_SIMPLE = frozenset({ndarray, *SCALAR_CLASSES, int, float, *(each.type for each in ALL_DTYPES)})

_IMPLEMENTATIONS: dict[Function, Function] = {}
_namespace: ModuleType


def register(namespace: ModuleType, functions: Mapping[str, Function]) -> None:
    """Makes NumPy's functions of the same names call these, which `namespace` offers."""
    global _namespace
    _namespace = namespace
    _IMPLEMENTATIONS.update(
        {getattr(numpy, n): ours for n, ours in functions.items() if hasattr(numpy, n)}
    )


def register_submodule(ours: ModuleType, theirs: ModuleType) -> None:
    """Makes the functions of a submodule of NumPy's call those of the same names in `ours`."""
    _IMPLEMENTATIONS.update({getattr(theirs, name): getattr(ours, name) for name in ours.__all__})


def register_methods(methods: Mapping[Function, Function]) -> None:
    """Makes each method of one of NumPy's ufuncs call ours."""
    _IMPLEMENTATIONS.update(methods)


def array_namespace(self: ndarray, /, *, api_version: str | None = None) -> ModuleType:
    """`plait.np`."""
    if api_version is not None and api_version not in API_VERSIONS:
        raise ArgumentError(
            f"api_version must be one of {', '.join(API_VERSIONS)}, not {api_version!r}"
        )
    return numpy_for_estimator(sys._getframe().f_back) or _namespace


def array_ufunc(self: ndarray, ufunc: numpy.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    is_simple = method == "__call__" and not kwargs and _SIMPLE.issuperset(map(type, inputs))
    if is_simple and (ours := _IMPLEMENTATIONS.get(ufunc)):
        try:
            return ours(*inputs)
        except UnsupportedError:
            pass
    kinds = {type(each) for each in (*inputs, *kwargs.get("out", ()))}
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if numpy.ndarray in kinds and is_pandas(sys._getframe().f_back):
        return fallback_for(function).call(inputs, kwargs, is_from_numpy=True)
    return array_function(
        self, function, [k for k in kinds if hasattr(k, "__array_ufunc__")], inputs, kwargs
    )


def array_function(
    self: ndarray,
    function: Function,
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    others = [kind for kind in types if not issubclass(kind, _core.Array)]
    if not all(issubclass(kind, numpy.ndarray) for kind in others):
        return NotImplemented
    ours = _IMPLEMENTATIONS.get(function)
    # A subclass, such as a masked array, has behaviour that converting it would lose.
    if ours and all(kind is numpy.ndarray for kind in others) and _accepts(ours, args, kwargs):
        with suppress(UnsupportedError):
            return ours(*args, **kwargs)
    return fallback_for(function).call(args, kwargs, is_from_numpy=True)


def _accepts(ours: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    names = _positional_names(ours, len(args), tuple(kwargs))
    if names is None:
        return False
    out = dict(zip(names, args, strict=False), **kwargs).get("out")
    return out is None or any(True for _ in arrays_in(out))


@cache
def _positional_names(ours: Function, count: int, keywords: tuple[str, ...]) -> list[str] | None:
    """The names of the positional arguments, or None if the call does not fit our signature."""
    signature = inspect.signature(ours)
    try:
        signature.bind(*[None] * count, **dict.fromkeys(keywords))
    except TypeError:
        return None
    return [*signature.parameters][:count]


@lru_cache(maxsize=1024)  # a program can make any number of ufuncs
def fallback_for(function: Function) -> Fallback:
    owner, name = getattr(function, "__self__", None), function.__name__
    if isinstance(owner, numpy.ufunc):
        return Fallback(function, f"{owner.__name__}.{name}")
    module = getattr(function, "__module__", None) or "numpy"
    return Fallback(function, f"{module}.{name}".removeprefix("numpy."))
