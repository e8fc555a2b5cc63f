"""Gives a module of `plait.np` the names that its counterpart in NumPy has and it lacks."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy

from plait.np._fallback import special
from plait.np._fallback.calling import Fallback, Function

_OURS = "plait.np"

# Their functions are about NumPy's own arrays, or about none.
_UNCHANGED_MODULES = ("numpy.ctypeslib", "numpy.dtypes", "numpy.f2py", "numpy.typing")


def attach(module_name: str) -> None:
    """Makes a module fall back on NumPy's of the same name, such as `numpy.random`.

    A name that the module defines, now or later, is never looked up in NumPy.
    """
    _attach(sys.modules[module_name], "numpy" + module_name.removeprefix(_OURS))


def _attach(module: ModuleType, numpy_name: str) -> None:
    found: dict[str, Any] = {}

    def get(name: str) -> Any:
        if name not in found:
            missing = f"module {module.__name__!r} has no attribute {name!r}"
            if name.startswith("_") and name != "__version__":
                raise AttributeError(missing)
            try:
                value = getattr(importlib.import_module(numpy_name), name)
            except AttributeError as error:  # NumPy explains the names that it has removed
                is_explained = not str(error).endswith(f"has no attribute {name!r}")
                raise AttributeError(f"{missing}: {error}" if is_explained else missing) from None
            found.setdefault(name, _adapt(value, module.__name__, numpy_name, name))
        return found[name]

    def names() -> list[str]:
        return sorted({*vars(module), *_public_names(importlib.import_module(numpy_name))})

    vars(module).update(__getattr__=get, __dir__=names)


def _public_names(module: ModuleType) -> list[str]:
    return [name for name in getattr(module, "__all__", dir(module)) if not name.startswith("_")]


def _adapt(value: Any, module_name: str, numpy_name: str, name: str) -> Any:
    path = f"{numpy_name}.{name}".removeprefix("numpy.")
    if path in special.REPLACEMENTS:
        return special.REPLACEMENTS[path]
    if isinstance(value, ModuleType) and value.__name__.startswith("numpy."):
        return importlib.import_module(f"{module_name}.{name}")
    if not callable(value) or isinstance(value, type) or numpy_name in _UNCHANGED_MODULES:
        return value
    return NumPyFunction(value, path, module_name, name)


class NumPyFunction:
    """A function of NumPy's that takes and returns Plait's arrays. A ufunc keeps its attributes."""

    def __init__(self, function: Function, path: str, module_name: str, name: str) -> None:
        self._fallback = Fallback(function, path)
        self.__wrapped__, self.__doc__ = function, function.__doc__
        self.__module__, self.__qualname__ = module_name, name
        self.__name__ = name.rpartition(".")[2]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._fallback.call(args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self.__wrapped__, name)
        if callable(value):
            path, own_name = f"{self._fallback.path}.{name}", f"{self.__qualname__}.{name}"
            value = vars(self)[name] = NumPyFunction(value, path, self.__module__, own_name)
        return value

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"<{self._fallback.name}, for Plait's arrays>"


class _Finder:
    """Imports `plait.np.lib` and the like. It is asked last, so Plait's own modules come first."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        original = _numpy_module(name) if name.startswith(f"{_OURS}.") else None
        if original is None:
            return None
        spec = ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec.loader_state = original
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for a blank module."""

    def exec_module(self, module: Any) -> None:
        original = module.__spec__.loader_state
        module.__doc__, module.__all__ = original.__doc__, _public_names(original)
        _attach(module, original.__name__)


def _numpy_module(name: str) -> ModuleType | None:
    """Some, such as `numpy.emath`, are only attributes, and others are not until imported."""
    module: Any = numpy
    for part in name.removeprefix(f"{_OURS}.").split("."):
        if part.startswith("_"):
            return None
        child = f"{module.__name__}.{part}"
        is_importable = hasattr(module, "__path__") and importlib.util.find_spec(child)
        module = importlib.import_module(child) if is_importable else getattr(module, part, None)
        if not (isinstance(module, ModuleType) and module.__name__.startswith("numpy.")):
            return None
    found: ModuleType = module
    return found


sys.meta_path.append(_Finder())
