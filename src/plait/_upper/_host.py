"""Takes arrays of `nd`, `np` or NumPy wherever data comes in, and finds local data."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from plait import _core, npx
from plait import ndarray as nd


def is_array(value: object) -> bool:
    """Whether it is one of Plait's arrays, of either kind."""
    return isinstance(value, _core.Array)


def as_nd(value: Any) -> Any:
    """An NDArray of the same dtype. It shares the memory of one of Plait's arrays."""
    if isinstance(value, nd.NDArray):
        return value
    if is_array(value):
        return value.as_nd_ndarray()
    value = np.asarray(value)
    return nd.array(value, dtype=value.dtype)


def as_numpy(value: Any) -> Any:
    return as_nd(value).asnumpy() if is_array(value) else np.asarray(value)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def like(original: Any, result: Any) -> Any:
    """An NDArray as an array of `np`, if that is what `original` is."""
    is_np = is_array(original) and not isinstance(original, nd.NDArray)
    return result.as_np_ndarray() if is_np else result


def as_current(array: Any) -> Any:
    """An NDArray as an array of `np`, if `npx.set_np` has asked for those."""
    return array.as_np_ndarray() if npx.is_np_array() else array


def dumps(instance: object, settings: dict[str, Any]) -> str:
    """JSON with the name of its class and its settings, in which arrays are lists."""
    description = [type(instance).__name__.lower(), settings]
    return json.dumps(description, default=lambda array: as_numpy(array).tolist())


def mxnet_home() -> Path:
    """The folder in which MXNet kept what it had downloaded."""
    return Path(os.environ.get("MXNET_HOME", "~/.mxnet")).expanduser()
