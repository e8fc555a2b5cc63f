"""What a program's own `import numpy` gives under `plait run --numpy`. See also `path/`."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from types import ModuleType
from typing import Any

import numpy

from plait.np._numpy_generators import NumPyGenerator, RandomState, draw, wrapped
from plait.np._trial.hooks import adapt_json


def stand_in_for(name: str) -> Any:
    """The stand-in for `numpy` or for one of its submodules, which is already imported."""
    module = _numpy()
    for part in name.split(".")[1:]:
        module = getattr(module, part, None)
    return module if isinstance(module, ModuleType) else sys.modules[name]


@cache
def _numpy() -> Any:
    adapt_json()
    module = _overlay(numpy, lambda name: getattr(sys.modules["plait.np"], name))
    module.random = _overlay(numpy.random, _from_random)
    return module


def _overlay(real: ModuleType, find: Callable[[str], Any]) -> Any:
    """A module with the names that `find` has, and for the rest those of `real`."""
    module = ModuleType(real.__name__, real.__doc__)

    def look_up(name: str) -> Any:
        try:
            value = getattr(real, name) if name.startswith("_") else find(name)
        except AttributeError:
            value = getattr(real, name)
        setattr(module, name, value)
        return value

    vars(module).update(__getattr__=look_up, __dir__=lambda: dir(real), __spec__=real.__spec__)
    return module


def _from_random(name: str) -> Any:
    """The functions use NumPy's own global state, so a seed also reaches the libraries."""
    if name in ("RandomState", "Generator"):
        return RandomState if name == "RandomState" else NumPyGenerator
    function = getattr(numpy.random, name)
    if isinstance(function, type) or not callable(function):
        return function

    @wraps(function)
    def with_our_arrays(*args: Any, **kwargs: Any) -> Any:
        result = draw(function, *args, **kwargs)
        return wrapped(result) if name == "default_rng" else result

    return with_our_arrays
