"""Queues a call of NumPy's whose arguments are not ready, if its results can be foreseen.

That is so for a ufunc and its methods, for a call that only writes to its arguments, and for a few
other functions. The call is rehearsed on zeros, once for each form of its arguments, to find the
results' shapes and dtypes. If the rehearsal fails, the call waits, and NumPy raises its error then.

The task is an operator's, so it changes nothing if it fails, and a forked child can run it. That
takes a copy of each array that it writes.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy

from plait import _core
from plait.engine._context import Context
from plait.np._array import ndarray
from plait.np._conversion import asarray
from plait.np._scalars import Scalar, WeakFloat, as_scalar
from plait.np.rules.numpy_call import numpy_call
from plait.ops.core.dtypes import ALL_DTYPES, DType
from plait.ops.core.specs import Shape, contiguous_strides
from plait.ops.dispatch.binding import bind

# Waiting is better than copying more than this, or than rehearsing on more.
MAX_BYTES = 1 << 20
_LONGEST_LIST = 64

# Their results are new arrays, whose shapes and dtypes no element decides.
_FORESEEABLE = re.compile(
    r"(ndarray\.)?argpartition|partition|diagflat|ediff1d|fix|i0|is(neg|pos)inf|(un)?packbits"
    r"|poly(add|sub)|sinc|sort_complex|unwrap|vander"
)
_OURS = {dtype: dtype for dtype in ALL_DTYPES}
_CONSTANTS = frozenset({bool, int, complex, str, type, type(None)})
_NUMBERS = frozenset({bool, int, float})
_ROLES_OF_DATA = ("array", "host", "scalar", "written")

_numpy_call = bind(numpy_call, ndarray)


class Form(NamedTuple):
    """What a rehearsal may know of an argument."""

    role: str
    """One of the roles of `numpy_call`, or else "array", "host" or "constant"."""
    value: Any
    """An array's shape, strides and dtype, or any other value with the types in it."""


class Forecast(NamedTuple):
    roles: tuple[str, ...]
    shapes: tuple[Shape, ...]
    dtypes: tuple[DType, ...]
    scalars: tuple[bool, ...]
    """Which of the new results are scalars."""
    returned: int | None
    """If the call writes, the position of the argument that it returns."""
    allows_overlap: bool = False
    """Whether NumPy too would read an input before it writes a target that overlaps it."""


def is_numpys(function: Callable[..., Any], path: str) -> bool:
    """Whether it is `numpy.<path>`, and so depends on its arguments alone."""
    try:
        found = attrgetter(path)(numpy)
    except AttributeError:
        return False
    is_same = found == function or found is getattr(function, "__wrapped__", None)
    return is_same and not path.startswith("random.")


def gives_foreseeable_arrays(function: Callable[..., Any], path: str) -> bool:
    is_ufunc = isinstance(getattr(function, "__self__", function), numpy.ufunc)
    return is_ufunc or bool(_FORESEEABLE.fullmatch(path))


def queue(
    path: str, args: tuple[Any, ...], kwargs: dict[str, Any], written: slice, on: Context
) -> Any:
    """Returns what the call returns, or NotImplemented. It writes `args[written]` and `out`."""
    if not {*numpy.geterr().values()} <= {"ignore", "warn"}:
        return NotImplemented
    values = [*args, *kwargs.values()]
    places = [*range(len(args))[written]]
    if "out" in kwargs:
        places.append(at := len(args) + [*kwargs].index("out"))
        if type(values[at]) is tuple and len(values[at]) == 1:
            (values[at],) = values[at]
    forms = tuple([_form_of(each, at in places, on) for at, each in enumerate(values)])
    keywords = tuple(kwargs)
    if None in forms or (forecast := _rehearse(path, forms, keywords)) is None:
        return NotImplemented

    roles, shapes, dtypes, scalars, returned, allows_overlap = forecast
    targets = []
    for at, role in enumerate(roles):
        if role == "written":
            targets.append(values[at])
        elif role in ("host", "float", "scalar") and not isinstance(values[at], _core.Array):
            values[at] = asarray(values[at], device=on)
    if targets and not allows_overlap and _shares_storage(values, targets):
        return NotImplemented
    found = _numpy_call(path, tuple(values), keywords, shapes, dtypes, roles)
    results = found if len(shapes) > 1 else [found]
    if targets:
        for target, result in zip(targets, results, strict=True):
            target[...] = result
        return None if returned is None else values[returned]
    results = [as_scalar(x) if wanted else x for x, wanted in zip(results, scalars, strict=True)]
    return tuple(results) if results[1:] else results[0]


def _shares_storage(values: list[Any], targets: list[Any]) -> bool:
    storages = [each._storage for each in values if isinstance(each, _core.Array)]
    return any(storages.count(each._storage) > 1 for each in targets)


def _form_of(value: Any, is_written: bool, on: Context) -> tuple[str, Any] | None:
    kind = type(value)
    if isinstance(value, _core.Array):
        is_scalar = isinstance(value, Scalar)
        if value.context is not on or (is_written and is_scalar):
            return None
        if kind is WeakFloat:
            return "float", None
        role = "written" if is_written else "scalar" if is_scalar else "array"
        return role, (value.shape, value._strides, value._dtype)
    if kind is float:
        return "float", None
    if kind in _CONSTANTS or isinstance(value, numpy.dtype):
        return "constant", (value, kind)
    if kind is list or kind is tuple:
        if len(value) > _LONGEST_LIST or not _NUMBERS.issuperset(kinds := (*map(type, value),)):
            return None
        return "list" if kind is list else "constant", (tuple(value), kinds)
    is_host = kind is numpy.ndarray or isinstance(value, numpy.generic)
    if is_host and value.dtype in _OURS and value.flags.c_contiguous and not is_written:
        return "host" if kind is numpy.ndarray else "scalar", (value.shape, (), value.dtype)
    return None


@lru_cache(maxsize=1024)
def _rehearse(
    path: str, described: tuple[tuple[str, Any], ...], keywords: tuple[str, ...]
) -> Forecast | None:
    function, forms = attrgetter(path)(numpy), [Form(*each) for each in described]
    count, roles = len(forms) - len(keywords), tuple(each.role for each in forms)
    loop_axes = _count_loop_axes(function, forms, keywords)
    if not _may_queue(forms, is_free=loop_axes is not None):
        return None
    if "where" in keywords and "written" not in roles:  # NumPy warns of that
        return None

    # With an empty first axis, a ufunc checks everything and computes nothing.
    rank = max(loop_axes or [0])
    values = [
        _zeros(form, (0,) + (1,) * (rank - loop_axes[at]) * (form.role != "written"))
        if loop_axes
        else _zeros(form, ())
        for at, form in enumerate(forms)
    ]
    try:
        with numpy.errstate(all="ignore"):
            result = function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))
    except Exception:  # which the real call raises too, unless the zeros caused it
        return None

    if targets := [at for at, role in enumerate(roles) if role == "written"]:
        returned = next((at for at in targets if values[at] is result), None)
        if returned is None and result is not None:
            return None
        shapes, _, dtypes = zip(*(forms[at].value for at in targets), strict=True)
        return Forecast(roles, shapes, dtypes, (), returned, allows_overlap=bool(loop_axes))
    if not gives_foreseeable_arrays(function, path):
        return None
    results = result if type(result) is tuple else (result,)
    if not all(_is_new_and_ours(each) for each in results):
        return None
    shapes = tuple(each.shape[bool(loop_axes) :] for each in results)
    scalars = tuple(x.ndim == 1 if loop_axes else type(x) is not numpy.ndarray for x in results)
    return Forecast(roles, shapes, tuple(_OURS[each.dtype] for each in results), scalars, None)


def _count_loop_axes(
    function: Any, forms: list[Form], keywords: tuple[str, ...]
) -> list[int] | None:
    """How many axes of each argument broadcast, if it is a plain call of a ufunc."""
    if not isinstance(function, numpy.ufunc) or not {"out", "where", "dtype"}.issuperset(keywords):
        return None
    inputs, signature = forms[: function.nin], function.signature or ""
    is_sequence = (
        each.role in ("list", "constant") and type(each.value[0]) is tuple for each in forms
    )
    if "?" in signature or any(is_sequence) or not any(x.role in _ROLES_OF_DATA for x in inputs):
        return None
    cores = [len(re.findall(r"\w+", each)) for each in re.findall(r"\((.*?)\)", signature)]
    cores += cores[-1:] * len(forms) or [0] * len(forms)  # for `out` as a keyword
    counts = [
        len(form.value[0]) - core if form.role in _ROLES_OF_DATA else 0
        for form, core in zip(forms, cores, strict=False)
    ]
    return counts if min(counts) >= 0 else None


def _may_queue(forms: list[Form], is_free: bool) -> bool:
    """`is_free` says that the rehearsal computes nothing, and that no argument is a size."""
    for role, (shape, strides, dtype) in (each for each in forms if each.role in _ROLES_OF_DATA):
        is_copied = role in ("host", "written") or not is_free
        if is_copied and math.prod(shape) * dtype.itemsize > MAX_BYTES:
            return False
        if not (shape or is_free or dtype.kind in "fc"):  # its value may be an axis or a size
            return False
        # NumPy lays a result out as its inputs are, and the task's results are row-major.
        steps = [abs(step) for step, size in zip(strides, shape, strict=False) if step and size > 1]
        if steps != sorted(steps, reverse=True):
            return False
        if role == "written" and strides != contiguous_strides(shape, dtype):
            return False
    return True


def _zeros(form: Form, first_axes: Shape) -> Any:
    if form.role == "float":
        return 0.0
    if form.role not in _ROLES_OF_DATA:
        return list(form.value[0]) if form.role == "list" else form.value[0]
    shape, _, dtype = form.value
    zeros = numpy.zeros(first_axes + shape, dtype)
    zeros.flags.writeable = form.role == "written"
    return zeros[()] if form.role == "scalar" else zeros


def _is_new_and_ours(result: Any) -> bool:
    """A view of an argument would be read-only."""
    is_new = type(result) is numpy.ndarray and result.flags.writeable
    is_new |= isinstance(result, numpy.generic)
    return is_new and result.dtype in _OURS and result.flags.c_contiguous
