"""Maps MXNet's module names to Plait's modules, and explains the names that Plait lacks."""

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

_UPPER = "plait._upper"
_UPPER_MODULES = """
    attribute callback contrib executor gluon image initializer io kvstore lr_scheduler metric model
    module name operator optimizer recordio registry rnn symbol util visualization
""".split()  # noqa: SIM905
_SHORT_NAMES = {
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "sym": "symbol",
    "viz": "visualization",
}
# MXNet's submodules whose names Plait has in their package.
_FLATTENED = """
    contrib.amp.amp image.image io.io module.base_module module.bucketing_module module.module
    optimizer.optimizer rnn.io rnn.rnn rnn.rnn_cell symbol.op symbol.symbol
""".split()  # noqa: SIM905

_ALIASES = {
    **{f"plait.{name}": f"{_UPPER}.{name}" for name in _UPPER_MODULES},
    **{f"plait.{short}": f"{_UPPER}.{name}" for short, name in _SHORT_NAMES.items()},
    **{f"{_UPPER}.{name}": f"{_UPPER}.{name.rpartition('.')[0]}" for name in _FLATTENED},
    **{f"{_UPPER}.contrib.{name}": "plait.ndarray.contrib" for name in ("nd", "ndarray")},
    **{f"{_UPPER}.contrib.{name}": f"{_UPPER}.symbol.contrib" for name in ("sym", "symbol")},
    "plait.nd": "plait.ndarray",
    "plait.ndarray.ndarray": "plait.ndarray",
    "plait.ndarray.op": "plait.ndarray",
    "plait.ndarray.utils": "plait.ndarray",
    "plait.numpy": "plait.np",
    "plait.numpy_extension": "plait.npx",
    "plait.rnd": "plait.random",
}

NUMPY_MODULES = {
    "np": f"{_UPPER}.numpy",
    "numpy": f"{_UPPER}.numpy",
    "npx": f"{_UPPER}.numpy_extension",
    "numpy_extension": f"{_UPPER}.numpy_extension",
}
"""Only below `mxnet` do these have MXNet's meaning. Below `plait` they have NumPy's."""

np_module = "plait.np"
"""The module whose class `as_np_ndarray` gives. `compat.install` changes it."""

NO_SPARSE = "Every array is dense in Plait: use stype='default', and `take` to read a few rows"
_SPARSE_WORDS = ("sparse", "csr", "stype", "storage")


class NotInPlaitError(ModuleNotFoundError):
    """MXNet has it, and Plait does not."""


def module_getattr(module: str) -> Callable[[str], Any]:
    """Returns a module's `__getattr__`, whose error says so if MXNet has the missing name.

    It also imports the submodules that MXNet would have imported already. Assign it at the end of
    the module, since it would otherwise be called during the module's own imports.
    """

    def find(name: str) -> Any:
        # `from module import name` discards our message. With a `__path__`, it goes on to look for
        # a submodule, and `Finder` then raises an error that it keeps.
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
        plait_name = _plait_name(name)
        if plait_name != name:
            exists = plait_name in sys.modules or importlib.util.find_spec(plait_name)
            return ModuleSpec(name, self) if exists else None  # type: ignore[arg-type]
        # All other finders have failed. The error has no `name`, or `from` would discard it.
        parent, _, child = plait_name.rpartition(".")
        if _mxnet_has(parent, child) and child not in vars(sys.modules[parent]):
            raise NotInPlaitError(_explanation(parent, child))
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for a blank module, since Python would overwrite the real one's `__spec__`."""

    def exec_module(self, blank: ModuleType) -> None:
        sys.modules[blank.__name__] = importlib.import_module(_plait_name(blank.__name__))


def _plait_name(name: str) -> str:
    root, *parts = name.split(".")
    is_numpy = root == "mxnet" and parts[0] in NUMPY_MODULES
    plait_name = NUMPY_MODULES[parts.pop(0)] if is_numpy else "plait"
    for part in parts:
        plait_name = _ALIASES.get(f"{plait_name}.{part}", f"{plait_name}.{part}")
    return plait_name


def _mxnet_name(plait_name: str) -> str:
    return "mxnet" + plait_name.removeprefix(_UPPER).removeprefix("plait")


def _mxnet_has(owner: str, name: str) -> bool:
    return not name.startswith("_") and name in _names(owner)


@cache
def _names(owner: str) -> frozenset[str]:
    """`scripts/mxnet_names.py` writes the list: on each line a namespace, and then its names."""
    lines = Path(__file__).with_name("names.txt").read_text("ascii").splitlines()
    found = next((line for line in lines if line.startswith(f"{_mxnet_name(owner)} ")), "")
    return frozenset(found.split()[1:])


def _explanation(owner: str, name: str) -> str:
    remedy = f"{NO_SPARSE}. " if any(word in name.lower() for word in _SPARSE_WORDS) else ""
    return (
        f"MXNet has {_mxnet_name(owner)}.{name}, but Plait does not. {remedy}"
        "See docs/mxnet.md for what Plait covers"
    )
