"""Lets `json` and pandas take Plait's scalars, which their C code does not know for numbers.

Only `plait run --numpy` installs these hooks. Importing Plait changes no other library.
"""

import copy
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from operator import attrgetter
from typing import Any

import numpy

from plait.np._scalars import Scalar

Function = Callable[..., Any]


def _as_numpys(value: Any) -> Any:
    """`value` with NumPy's scalars for Plait's, also in a key's tuple and slices."""
    if isinstance(value, Scalar):
        return value.asscalar()
    if type(value) is slice:
        return slice(*map(_as_numpys, (value.start, value.stop, value.step)))
    return tuple(map(_as_numpys, value)) if type(value) is tuple else value


def adapt_json() -> None:
    iterencode = json.JSONEncoder.iterencode

    @wraps(iterencode)
    def with_scalars(self: json.JSONEncoder, *args: Any, **kwargs: Any) -> Any:
        def default(value: Any) -> Any:
            if not isinstance(value, Scalar):
                return self.default(value)
            # NumPy's float64 is a float, so it never reaches `default`. Where that refuses another
            # scalar, NumPy may have given Python's int or bool.
            if value.dtype != numpy.float64:
                with suppress(TypeError):
                    return self.default(value)
            return value.item()

        encoder = copy.copy(self)
        vars(encoder)["default"] = default
        return iterencode(encoder, *args, **kwargs)

    json.JSONEncoder.iterencode = with_scalars  # type: ignore[method-assign]


def _converting_arguments(function: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_as_numpys, args), **{k: _as_numpys(v) for k, v in kwargs.items()})

    return call


def _converting_objects(function: Function) -> Function:
    def call(objects: Any, *args: Any, **kwargs: Any) -> Any:
        if any(issubclass(kind, Scalar) for kind in set(map(type, objects))):
            objects = numpy.fromiter(map(_as_numpys, objects), object, len(objects))
        return function(objects, *args, **kwargs)

    return call


def _converting_results(function: Function) -> Function:
    def call(values: Any, mapper: Function, *args: Any, **kwargs: Any) -> Any:
        return function(values, lambda value: _as_numpys(mapper(value)), *args, **kwargs)

    return call


# Where pandas reads keys and fill values, and where it infers a column's dtype.
_PANDAS = {
    "core.common.apply_if_callable": _converting_arguments,
    "core.indexing._ScalarAccessIndexer.__getitem__": _converting_arguments,
    "core.indexes.base.Index.__getitem__": _converting_arguments,
    "core.indexes.range.RangeIndex.__getitem__": _converting_arguments,
    "core.generic.NDFrame.reindex": _converting_arguments,
    "core.generic.NDFrame.rolling": _converting_arguments,
    "core.generic.NDFrame.shift": _converting_arguments,
    "core.frame.DataFrame.shift": _converting_arguments,
    "_libs.lib.maybe_convert_objects": _converting_objects,
    "_libs.lib.map_infer": _converting_results,
}


@cache
def adapt_pandas() -> None:
    for path, wrap in _PANDAS.items():
        owner_path, _, name = path.rpartition(".")
        with suppress(AttributeError):  # a version that is arranged otherwise
            owner = attrgetter(owner_path)(sys.modules["pandas"])
            function = getattr(owner, name)
            setattr(owner, name, wraps(function)(wrap(function)))
