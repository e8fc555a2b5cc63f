"""Gives parameters the arrays of a saved file."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from plait import ndarray as nd
from plait._upper.gluon._parameter import Contexts, Parameter
from plait.engine._errors import ArgumentError

FilePath = str | os.PathLike[str]


def read_arrays(filename: FilePath) -> dict[str, Any]:
    arrays: Any = nd.load(filename)
    if arrays and not isinstance(arrays, dict):
        raise ArgumentError(f"{filename} holds arrays without names, so it is not a model's file")
    return dict(arrays)


def with_prefix(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's names start with their kind, which is dropped."""
    return {
        prefix + (name[4:] if name.startswith(("arg:", "aux:")) else name): array
        for name, array in arrays.items()
    }


def load_arrays(
    parameters: Mapping[str, Parameter],
    arrays: Mapping[str, Any],
    source: FilePath,
    ctx: Contexts,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Checks everything first, so that a refused file changes nothing."""
    pairs = [(parameters[name], array) for name, array in arrays.items() if name in parameters]
    found = {parameter for parameter, _ in pairs}  # a shared one has several names
    missing = [name for name, parameter in parameters.items() if parameter not in found]
    if missing and not allow_missing:
        raise ArgumentError(
            f"{source} lacks {_some(missing)}. It has {_some(arrays)}. "
            "Pass allow_missing=True to load the others"
        )
    extra = [name for name in arrays if name not in parameters]
    if extra and not ignore_extra:
        raise ArgumentError(
            f"{source} has {_some(extra)}, but the parameters are {_some(parameters)}. "
            "Pass ignore_extra=True to load the others"
        )
    for parameter, array in pairs:
        parameter._check_load(array, ctx, cast_dtype, dtype_source)
    for parameter, array in pairs:
        parameter._load_init(array, ctx, cast_dtype, dtype_source)


def _some(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - 5} more" if len(quoted) > 5 else ""
    return ", ".join(quoted[:5]) + more or "none"
