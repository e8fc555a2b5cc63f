"""Running code that imports `mxnet`."""

import sys
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType

import plait
from plait import _mxnet

__all__ = ["install"]

# Not `plait` itself, since scripts compare `mxnet.__version__` with MXNet's releases.
_STAND_IN = ModuleType("mxnet", plait.__doc__)


def install() -> None:
    """From now on in this process, `mxnet` has Plait's names, and its submodules are Plait's own.

    `mxnet.__version__` is "1.9.1", the release whose API they follow.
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
    sys.meta_path.insert(0, _mxnet.Finder("mxnet"))
    vars(_STAND_IN).update(
        {name: value for name, value in vars(plait).items() if not name.startswith("_")},
        __getattr__=partial(getattr, plait),
        __spec__=ModuleSpec("mxnet", None, is_package=True),
        __version__=_mxnet.VERSION,
    )
    sys.modules["mxnet"] = _STAND_IN
