"""One of NumPy's functions as a task, for a caller that knows the shapes of the results."""

from collections.abc import Iterator
from operator import attrgetter
from types import ModuleType
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError, BoundsError
from plait.np.rules.face import NP
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import DType, int8, int64
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Output, Sizes, Spec


def _specs_in(value: object) -> list[Spec]:
    if isinstance(value, tuple):
        return [spec for item in value for spec in _specs_in(item)]
    return [value] if isinstance(value, Spec) else []


def _filled(value: Any, arrays: Iterator[Any]) -> Any:
    if isinstance(value, tuple):
        return tuple(_filled(item, arrays) for item in value)
    return next(arrays) if isinstance(value, Spec) else value


def _samples() -> Iterator[Call]:
    matrix = Data((3, 4), int8)
    yield call("maximum.accumulate", (matrix, 1), ("axis",), ((3, 4),), (int8,))
    yield call("minimum.at", (matrix, (Indices((5,), 3, int64),), 1), (), ((3, 4),), (int8,))


@declare(_samples, face=NP, spellings="")
def numpy_call(
    path: str,
    arguments: tuple[Any, ...],
    keywords: tuple[str, ...],
    shapes: Sizes,
    dtypes: tuple[DType, ...],
) -> Plan:
    """Calls `numpy.<path>`. The last of `arguments` are given by `keywords`.

    The method `at` of a ufunc changes a copy of its first argument, which is then the result.
    """
    function, count = attrgetter(path)(np), len(arguments) - len(keywords)

    def reference(xp: ModuleType, *arrays: Any) -> tuple[Any, ...]:
        values = _filled(arguments, iter(arrays))
        try:
            if path.endswith(".at"):
                function(results := values[0].copy(), *values[1:])
            else:
                named = dict(zip(keywords, values[count:], strict=True))
                results = function(*values[:count], **named)
        except IndexError as error:
            raise BoundsError(f"np.{path}: {error}") from None
        except ValueError as error:
            raise ArgumentError(f"np.{path}: {error}") from None
        return tuple(map(np.asarray, results if isinstance(results, tuple) else [results]))

    outputs = [*map(Output, shapes, dtypes)]
    return Plan(_specs_in(arguments), outputs, reference, reference_needs_host=True)
