"""MXNet's names: which of Plait's modules each stands for, and what to say of those it lacks."""

import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

VERSION = "1.9.1"

_ALIASES = {
    "plait.nd": "plait.ndarray",
    "plait.ndarray.ndarray": "plait.ndarray",
    "plait.ndarray.op": "plait.ndarray",
    "plait.ndarray.utils": "plait.ndarray",
    "plait.numpy": "plait.np",
    "plait.numpy_extension": "plait.npx",
    "plait.rnd": "plait.random",
}


class NotInPlaitError(ModuleNotFoundError):
    """MXNet has it, and Plait does not."""


def module_getattr(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which tells a name that only MXNet has from a typo.

    It also imports the submodules that MXNet would have imported already. Assign it last, or the
    module's own imports will count as misses.
    """

    def find(name: str) -> Any:
        # `from module import name` drops our message, unless it goes on to look for a submodule.
        if name == "__path__":
            return []
        if not _mxnet_has(module, name):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        with suppress(NotInPlaitError):
            return importlib.import_module(f"{module}.{name}")
        raise AttributeError(_explanation(module, name), name=None)  # no "Did you mean"

    return find


def explain_missing_attributes(array_class: type) -> None:
    """A `__getattr__` would slow every lookup on an array, so each name gets a descriptor."""
    owner = f"{array_class.__module__}.{array_class.__name__}"
    for name in _names(owner).difference(dir(array_class)):
        setattr(array_class, name, _Missing(owner, name))
    array_class.__dir__ = _present_attributes  # type: ignore[method-assign, assignment]


def _present_attributes(array: object) -> list[str]:
    return [name for name in object.__dir__(array) if hasattr(type(array), name)]


class _Missing:
    def __init__(self, owner: str, name: str) -> None:
        self._message = _explanation(owner, name)

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(self._message, name=None)


class Finder:
    """Imports Plait's own modules under MXNet's names for them, below the package `root`."""

    def __init__(self, root: str) -> None:
        self.root = root

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(f"{self.root}."):
            return None
        own = _own_name(name)
        if own != name:
            exists = own in sys.modules or importlib.util.find_spec(own)
            return ModuleSpec(name, self) if exists else None  # type: ignore[arg-type]
        # Every other finder has tried. `from` would swallow an error with the name it asked for.
        parent, _, child = own.rpartition(".")
        if _mxnet_has(parent, child) and child not in vars(sys.modules[parent]):
            raise NotInPlaitError(_explanation(parent, child))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """A blank one will do. Given the real one, Python would overwrite its `__spec__`."""

    def exec_module(self, blank: ModuleType) -> None:
        sys.modules[blank.__name__] = importlib.import_module(_own_name(blank.__name__))


def _own_name(name: str) -> str:
    own = "plait"
    for part in name.split(".")[1:]:
        own = _ALIASES.get(f"{own}.{part}", f"{own}.{part}")
    return own


def _mxnet_name(own: str) -> str:
    return "mxnet" + own.removeprefix("plait")


def _mxnet_has(owner: str, name: str) -> bool:
    return not name.startswith("_") and name in _names(owner)


@cache
def _names(owner: str) -> frozenset[str]:
    """`scripts/mxnet_names.py` writes the list: on each line a namespace, and then its names."""
    lines = Path(__file__).with_name("names.txt").read_text("ascii").splitlines()
    found = next((line for line in lines if line.startswith(f"{_mxnet_name(owner)} ")), "")
    return frozenset(found.split()[1:])


def _explanation(owner: str, name: str) -> str:
    return (
        f"MXNet has {_mxnet_name(owner)}.{name}, but Plait does not. "
        "See docs/mxnet.md for what Plait covers"
    )
