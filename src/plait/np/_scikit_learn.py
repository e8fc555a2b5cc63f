"""Lets the estimators of scikit-learn that are not written for the array API take our arrays.

With array API dispatch on, scikit-learn leaves the inputs of every estimator in their own
namespace, although the compiled code of `KMeans`, `SVC` and others cannot read them. So to those
estimators an array gives NumPy's namespace and device, and they convert it as with dispatch off.
"""

import sys
from types import FrameType, ModuleType
from typing import Any


def numpy_for_estimator(frame: FrameType | None) -> ModuleType | None:
    """NumPy's namespace, if the frame works for an estimator that takes only NumPy's arrays.

    The innermost public estimator decides, since the private ones do not say what they take.
    """
    if frame is None or not str(frame.f_globals.get("__name__")).startswith("sklearn."):
        return None
    while frame is not None:
        estimator = frame.f_locals.get("self") if "self" in frame.f_code.co_varnames[:1] else None
        kind: Any = type(estimator)
        if hasattr(kind, "__sklearn_tags__") and not kind.__name__.startswith("_"):
            if kind.__sklearn_tags__(estimator).array_api_support:
                return None
            return sys.modules.get("sklearn.externals.array_api_compat.numpy")
        frame = frame.f_back
    return None
