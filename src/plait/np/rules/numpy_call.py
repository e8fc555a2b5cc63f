"""One of NumPy's functions as a task, for a caller that knows the shapes of the results."""

from collections.abc import Callable, Iterator
from operator import attrgetter, itemgetter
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

_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "scalar": itemgetter(()),
    "float": float,
    "list": list,
    "written": np.ndarray.copy,
}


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
    arguments = matrix, (Indices((5,), 3, int64),), 1
    yield call("minimum.at", arguments, (), ((3, 4),), (int8,), ("written",))


@declare(_samples, face=NP, spellings="")
def numpy_call(
    path: str,
    arguments: tuple[Any, ...],
    keywords: tuple[str, ...],
    shapes: Sizes,
    dtypes: tuple[DType, ...],
    roles: tuple[str, ...] = (),
) -> Plan:
    """Calls `numpy.<path>`. The last of `arguments` are given by `keywords`.

    `roles` says what NumPy gets for each of the first arguments: a "scalar", a "float", a "list",
    or a copy that is "written". If there are such copies, they are the results.
    """
    function, count = attrgetter(path)(np), len(arguments) - len(keywords)

    def reference(xp: ModuleType, *arrays: Any) -> tuple[Any, ...]:
        values = list(_filled(arguments, iter(arrays)))
        for at, role in enumerate(roles):
            values[at] = _CONVERSIONS[role](values[at]) if role in _CONVERSIONS else values[at]
        try:
            results = function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))
            if "written" in roles:
                results = tuple(values[at] for at, role in enumerate(roles) if role == "written")
        except IndexError as error:
            raise BoundsError(f"np.{path}: {error}") from None
        except ValueError as error:
            raise ArgumentError(f"np.{path}: {error}") from None
        return tuple(map(np.asarray, results if isinstance(results, tuple) else [results]))

    outputs = [*map(Output, shapes, dtypes)]
    return Plan(_specs_in(arguments), outputs, reference, reference_needs_host=True)
