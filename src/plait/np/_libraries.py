"""What particular libraries need from an array that is not NumPy's. None of them is imported."""

import importlib
import sys
from contextlib import suppress
from functools import cache
from types import FrameType, ModuleType
from typing import Any

from plait.arrays._common import Common
from plait.np._array import ndarray

_NUMPY_IN_SCIKIT_LEARN = "sklearn.externals.array_api_compat.numpy"


def install() -> None:
    ndarray.__array__ = _to_numpy
    ndarray.device = property(_device)  # type: ignore[assignment, method-assign]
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


def _device(array: ndarray) -> Any:
    """The device that holds the array."""
    return "cpu" if numpy_for_scikit_learn(sys._getframe().f_back) else array.context


def is_pandas(frame: FrameType | None) -> bool:
    """pandas keeps the result of `its_array * x` inside a frame, where it must be NumPy's."""
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("pandas.core.")


def numpy_for_scikit_learn(frame: FrameType | None) -> ModuleType | None:
    """NumPy's namespace, if the caller works for an estimator that takes only NumPy's arrays.

    With array API dispatch on, scikit-learn leaves the inputs of every estimator in their own
    namespace, although the compiled code of `KMeans`, `SVC` and others cannot read them. Given
    NumPy's namespace, it converts them, as it does with dispatch off. The innermost public
    estimator decides, since the private ones do not say what they take.
    """
    if frame is None or not str(frame.f_globals.get("__name__")).startswith("sklearn."):
        return None
    while frame is not None:
        estimator: Any = (
            frame.f_locals.get("self") if "self" in frame.f_code.co_varnames[:1] else None
        )
        kind: Any = type(estimator)
        if hasattr(kind, "__sklearn_tags__") and not kind.__name__.startswith("_"):
            takes_ours = kind.__sklearn_tags__(estimator).array_api_support
            return None if takes_ours else sys.modules.get(_NUMPY_IN_SCIKIT_LEARN)
        frame = frame.f_back
    return None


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
