"""Running code that imports `mxnet`."""

import sys

import plait
from plait import _mxnet

__all__ = ["install"]


def install() -> None:
    """From now on in this process, `mxnet` and its submodules are Plait's own modules.

    Scripts compare `mxnet.__version__` with MXNet's releases, so that becomes "1.9.1".
    """
    present = sys.modules.get("mxnet")
    if present is plait:
        return
    if present is not None:
        raise plait.PlaitError(
            f"compat.install: mxnet has already been imported, as {present!r}. Restart Python, or "
            "the notebook's kernel, and call install() before anything imports mxnet"
        )
    for name in [name for name in sys.modules if name.startswith("mxnet.")]:
        del sys.modules[name]  # left by an import of the real one that failed
    sys.meta_path.insert(0, _mxnet.Finder("mxnet"))
    sys.modules["mxnet"] = plait
    plait.__version__ = _mxnet.VERSION
