"""Splitting a batch between devices, clipping gradients, and checking files."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

from plait import _core, npx
from plait import ndarray as nd
from plait._upper._host import as_current, like
from plait.context import Context
from plait.engine._errors import ArgumentError, PlaitError

__all__ = [
    "HookHandle",
    "check_sha1",
    "clip_global_norm",
    "download",
    "shape_is_known",
    "split_and_load",
    "split_data",
]


def split_data(
    data: Any, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[Any]:
    """`num_slice` parts of `data`. Without `even_split`, the first ones may be longer by one."""
    size = data.shape[batch_axis]
    if not 0 < num_slice <= size or (even_split and size % num_slice):
        raise ArgumentError(
            f"split_data: axis {batch_axis} of shape {data.shape} cannot be split into "
            f"{num_slice} parts"
            + (" evenly. Pass even_split=False" if 0 < num_slice <= size else "")
        )
    each, extra = divmod(size, num_slice)
    bounds = [part * each + min(part, extra) for part in range(num_slice + 1)]
    whole = data.as_nd_ndarray()
    parts = [nd.slice_axis(whole, batch_axis, begin, end) for begin, end in pairwise(bounds)]
    return [like(data, part) for part in parts]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[Any]:
    """One part of `data` on each of the devices."""
    if not isinstance(data, _core.Array):
        data = as_current(nd.array(data, ctx_list[0]))
    count = len(ctx_list)
    parts = [data] if count == 1 else split_data(data, count, batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list, strict=True)]


def clip_global_norm(arrays: Sequence[Any], max_norm: float, check_isfinite: bool = True) -> Any:
    """Scale the arrays in place, so that their joint 2-norm is at most `max_norm`.

    Returns the norm that they had. With `check_isfinite` that is a number, with a warning if it is
    not finite. Otherwise it is an array, and nothing waits.
    """
    if not arrays:
        raise ArgumentError("clip_global_norm: there are no arrays")
    arrays = [array.as_nd_ndarray() for array in arrays]
    dtype = "float64" if any(array.dtype.__name__ == "float64" for array in arrays) else "float32"
    norms = [array.astype(dtype, copy=False).norm() for array in arrays]
    total = nd.concat(*(norm.as_in_context(arrays[0].context) for norm in norms), dim=0).norm()
    scale = nd.minimum(max_norm / (total + 1e-8), 1)
    for array in arrays:
        array *= scale.as_in_context(array.context).astype(array.dtype, copy=False)
    if not check_isfinite:
        return total
    number = total.asscalar()
    if not math.isfinite(number):
        warnings.warn(f"clip_global_norm: the norm is {number}", stacklevel=2)
    return number


def check_sha1(filename: str | os.PathLike[str], sha1_hash: str) -> bool:
    """Whether the file has that SHA-1 hash, in hexadecimal."""
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash


def download(
    url: str,
    path: str | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """The path of a file that was downloaded before. Plait itself downloads nothing."""
    name = url.rsplit("/", 1)[-1]
    path = name if path is None else os.path.expanduser(path)
    if os.path.isdir(path):
        path = os.path.join(path, name)
    if overwrite or not os.path.exists(path) or (sha1_hash and not check_sha1(path, sha1_hash)):
        raise PlaitError(f"Plait downloads nothing. Save {url} as {path}, and don't pass overwrite")
    return path


# GluonNLP imports these three. The address only tells the user where to get a file.
replace_file = os.replace


def _get_repo_url() -> str:
    return "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"


def _get_repo_file_url(namespace: str, filename: str) -> str:
    return f"{_get_repo_url()}{namespace}/{filename}"


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether every size is known. Unknown is 0, or -1 under NumPy's meaning of shapes."""
    if shape is None:
        return False
    return -1 not in shape if npx.is_np_shape() else bool(shape) and min(shape) > 0


class HookHandle:
    """Removes a hook: by `detach`, or at the end of a `with` block."""

    def __init__(self) -> None:
        self._hooks: dict[HookHandle, Callable[..., Any]] = {}

    def attach(
        self, hooks_dict: "dict[HookHandle, Callable[..., Any]]", hook: Callable[..., Any]
    ) -> None:
        self._hooks = hooks_dict
        hooks_dict[self] = hook

    def detach(self) -> None:
        self._hooks.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.detach()
