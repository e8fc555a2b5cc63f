"""Sending a failed array to another process, where it arrives as a failed array.

An ordinary pickle of it raises. `multiprocessing` pickles on threads that have nobody to raise to,
so there the receiver would wait for ever.
"""

import pickle
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from plait import _core
from plait.engine._closures import push
from plait.engine._context import cpu
from plait.engine._errors import PlaitError
from plait.engine._failures import summarize
from plait.ops.core.specs import Output


def send_failures_of(array_class: type[Any]) -> None:
    ForkingPickler.register(array_class, _reduce)


def _reduce(array: _core.Array) -> Any:
    try:
        return array.__reduce__()
    except (Exception, SystemExit) as error:
        return _failed_array, (type(array), array.shape, array._dtype.name, _portable(error))


def _portable(error: BaseException) -> BaseException:
    """`error` if it survives pickling, and otherwise its text in a PlaitError."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return PlaitError(summarize(error))
    return error


def _failed_array(
    array_class: type[_core.Array], shape: tuple[int, ...], dtype: str, error: BaseException
) -> _core.Array:
    def fail(view: object) -> None:
        raise error

    _core.begin_call("array")  # a refusal by `push` could be taken for `error`
    array = _core.allocate(array_class, Output(shape, np.dtype(dtype)).as_spec(cpu(), 0))
    with suppress(type(error)):  # in sync mode it is raised here, and again by each read
        push(fail, writes=[array], name="receive from another process")
    return array
