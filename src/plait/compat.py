"""Running code that imports `mxnet`."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy

import plait
from plait import _mxnet

__all__ = ["install"]

# Not `plait` itself, since scripts compare `mxnet.__version__` with MXNet's releases.
_STAND_IN = ModuleType("mxnet", plait.__doc__)

# MXNet needs NumPy 1.23 or older, so its users' code has names that NumPy has since removed.
_REMOVED_FROM_NUMPY = {
    **{kind.__name__: kind for kind in (int, float, complex, object, str)},
    **dict.fromkeys(("Inf", "Infinity", "PINF", "infty"), numpy.inf),
    **dict.fromkeys(("NaN", "NAN"), numpy.nan),
    "NINF": -numpy.inf,
    "float_": numpy.float64,
    "product": numpy.prod,
}


def install() -> None:
    """From now on in this process, `mxnet` has Plait's names, and its submodules are Plait's own.

    `mxnet.__version__` is "1.9.1", the release whose API they follow. `mxnet.np` and `mxnet.npx`
    have MXNet's meaning, unlike `plait.np` and `plait.npx`, and `as_np_ndarray` gives their arrays.
    NumPy gets back `np.int`, `np.float`, `np.Inf` and the like.
    """
    present = sys.modules.get("mxnet")
    if present is _STAND_IN:
        return
    if present is not None:
        raise plait.PlaitError(
            f"compat.install: mxnet has already been imported, as {present!r}. Restart Python, or "
            "the notebook's kernel, and call install() before anything imports mxnet"
        )
    for name in [name for name in sys.modules if name.startswith("mxnet.")]:
        del sys.modules[name]  # left by an import of the real one that failed
    vars(numpy).update(_REMOVED_FROM_NUMPY | vars(numpy))
    sys.meta_path.insert(0, _mxnet.Finder("mxnet"))
    _mxnet.np_module = _mxnet.NUMPY_MODULES["np"]
    shared = {name for name in vars(plait) if not name.startswith("_")} - {*_mxnet.NUMPY_MODULES}
    vars(_STAND_IN).update(
        {name: getattr(plait, name) for name in shared},
        __getattr__=_find,
        __spec__=ModuleSpec("mxnet", None, is_package=True),
        __version__=_mxnet.VERSION,
    )
    sys.modules["mxnet"] = _STAND_IN


def _find(name: str) -> Any:
    is_numpy = name in _mxnet.NUMPY_MODULES
    return importlib.import_module(f"mxnet.{name}") if is_numpy else getattr(plait, name)
