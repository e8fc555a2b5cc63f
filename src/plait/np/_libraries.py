"""What particular libraries need from an array that is not NumPy's. None of them is imported."""

import importlib
import sys
from contextlib import suppress
from functools import cache
from types import FrameType
from typing import Any

from plait.arrays._common import Common
from plait.np._array import ndarray


def install() -> None:
    ndarray.__array__ = _to_numpy
    if "einops" in sys.modules:
        _einops_backend()
    else:
        sys.meta_path.insert(0, _EinopsWatcher())


def _to_numpy(array: ndarray, dtype: Any = None, copy: bool | None = None) -> Any:
    """A copy, unless `copy=False`.

    `scipy.ndimage` writes to `numpy.asarray(output)`, which a copy would lose, so it shares.
    """
    caller = sys._getframe().f_back
    if copy is None and caller and caller.f_code.co_name == "_get_output":
        copy = False if caller.f_globals.get("__package__") == "scipy.ndimage" else None
    return Common.__array__(array, dtype, copy)


def is_pandas(frame: FrameType | None) -> bool:
    """pandas keeps the result of `its_array * x` inside a frame, where it must be NumPy's."""
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("pandas.core.")


class _EinopsWatcher:
    """Finds no module, but notices when einops is imported."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "einops.einops":
            _einops_backend()


@cache  # which also keeps the class alive
def _einops_backend() -> type | None:
    """einops looks for an array's library among the subclasses of its back ends."""

    def start(self: Any) -> None:
        self.np = sys.modules["plait.np"]

    with suppress(ImportError, AttributeError):  # a version that is arranged otherwise
        base = importlib.import_module("einops._backends").NumpyBackend
        return type("PlaitBackend", (base,), {"framework_name": "plait.np", "__init__": start})
    return None
