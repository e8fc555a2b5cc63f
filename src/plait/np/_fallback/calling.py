"""Runs a function of NumPy's on Plait's arrays.

The call waits for its arguments, since in general only their values decide the result's shape.
`queuing` has the exceptions. Usually it then runs as a task on the calling thread, on views of the
arrays' own memory. It runs on copies, which are written back if it changes them, when it cannot be
such a task:

- An array is on a GPU.
- An argument is not plain data, or the function is from `frompyfunc`. It may then run the user's
  code, which may call Plait's operators, and those are refused inside a task.
- It writes to an argument that is not known to be written.
"""

import inspect
import io
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from types import EllipsisType, NoneType
from typing import Any

import numpy

from plait import _core
from plait.arrays._common import HostArray
from plait.autograd._graph import is_tracked
from plait.engine._context import Context
from plait.engine._errors import ArgumentError, AutogradError
from plait.np._fallback import queuing
from plait.np._fallback.results import Results, root_of
from plait.np._foreign import has_own_arithmetic
from plait.np._scalars import Scalar, WeakFloat
from plait.ops.core.gradients import spec_of

Function = Callable[..., Any]

_PLAIN = frozenset({bool, bytes, complex, float, int, range, str, EllipsisType, NoneType})
_ALSO_PLAIN = (numpy.generic, numpy.dtype, os.PathLike, io.BufferedIOBase, io.TextIOBase)
_DEEPEST = 64  # NumPy's limit on axes

# These patterns match the whole of a name, after "numpy.".
_WRITES_FIRST_ARGUMENT = re.compile(
    r"copyto|fill_diagonal|place|put|put_along_axis|putmask|random\.shuffle|.*\.at"
    r"|ndarray\.(__i\w+__|flat|partition|put|setfield)"
)
_NEEDS_NO_VALUES = re.compile(r"common_type|iscomplexobj|isrealobj|iterable|\w+_indices_from")
_NEEDS_NO_GRADIENT = re.compile(
    r"testing\..*|save\w*|array2string|array_repr|array_str|isfortran"
    r"|ndarray\.(dumps?|tobytes|tofile)"
)
_KEEPS_NUMPYS_ARRAYS = re.compile(r"ma\..*")  # a masked array's data and mask are parts of it
_NEEDS_WRITABLE_ARRAYS = re.compile(r"ma\..*|require")

_REFUSED_WRITE = re.compile(r"read-?only|write?able|not acceptable")

# Where `out` is, among the arguments of a ufunc's methods.
_OUT_POSITIONS = {"reduce": 3, "accumulate": 3, "reduceat": 4}


class Fallback:
    """Calls `function`, which NumPy has as `numpy.<path>`."""

    def __init__(self, function: Function, path: str) -> None:
        self.function, self.path, self.name = function, path, f"numpy.{path}"
        self.needs_values = not _NEEDS_NO_VALUES.fullmatch(path)
        self.needs_gradient = not _NEEDS_NO_GRADIENT.fullmatch(path)
        self.converts = not _KEEPS_NUMPYS_ARRAYS.fullmatch(path)
        self.may_share = not (_NEEDS_WRITABLE_ARRAYS.fullmatch(path) or _calls_python(function))
        self.is_foreseeable = queuing.gives_foreseeable_arrays(function, path)

    @classmethod
    def of_method(cls, name: str) -> "Fallback":
        """A scalar becomes one of NumPy's, so the method is looked up at each call."""

        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(self, name)(*args, **kwargs)

        method.__wrapped__ = getattr(numpy.ndarray, name)  # type: ignore[attr-defined]
        return cls(method, f"ndarray.{name}")

    @cached_property
    def may_queue(self) -> bool:
        return self.may_share and queuing.is_numpys(self.function, self.path)

    @cached_property
    def written(self) -> slice:
        """The positional arguments that it is known to write."""
        if _WRITES_FIRST_ARGUMENT.fullmatch(self.path):
            return slice(1)
        if isinstance(self.function, numpy.ufunc):
            return slice(self.function.nin, None)
        at = _OUT_POSITIONS.get(self.path.rpartition(".")[2])
        with suppress(TypeError, ValueError):  # there is no signature, or no `out` in it
            parameters = inspect.signature(self.function).parameters.values()
            at = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD].index("out")
        return slice(0) if at is None else slice(at, at + 1)

    def call(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        context: Context | None = None,
        is_from_numpy: bool = False,
    ) -> Any:
        """New arrays go to `context`. If NumPy's protocols made the call, they stay NumPy's."""
        call = _Call(self, args, kwargs, is_from_numpy)
        call.context = context or call.context
        annotations = sys.modules.get("plait.profiler._annotations")  # it is imported on first use
        if annotations is None or not annotations.is_profiling():
            return call.run()
        with annotations.fallback_span(self.name):
            return call.run()


class _Call(Results):
    __slots__ = (
        "args",
        "arrays",
        "fallback",
        "function",
        "holders",
        "kwargs",
        "stand_ins",
        "targets",
    )

    def __init__(
        self, fallback: Fallback, args: tuple[Any, ...], kwargs: dict[str, Any], is_from_numpy: bool
    ) -> None:
        self.fallback, self.function = fallback, fallback.function
        self.args, self.kwargs = args, kwargs
        self.context, self.hosts, self.sources = None, [], {}
        self.converts, self.is_plain = fallback.converts and not is_from_numpy, True
        self.has_foreign = False
        # By their `id`: Plait's arrays, what NumPy gets for them, and the containers they are in.
        self.arrays: dict[int, Any] = {}
        self.stand_ins: dict[int, Any] = {}
        self.holders: set[int] = set()
        self._find_arrays(args, 0)
        if kwargs:
            self._find_arrays(kwargs.values(), 0)
        targets = args[fallback.written] + ((kwargs["out"],) if "out" in kwargs else ())
        self.targets = _unpacked(targets) if targets else targets
        if is_from_numpy and not self.arrays:  # they are out of sight, so NumPy would call again
            self.function = getattr(self.function, "_implementation", self.function)

    def run(self) -> Any:
        fallback = self.fallback
        if self.is_plain and self._would_wait() and fallback.may_queue:
            assert self.context
            result = queuing.queue(
                fallback.path, self.args, self.kwargs, fallback.written, self.context
            )
            if result is not NotImplemented:
                return result
        return self.convert(self._run_now())

    def _would_wait(self) -> bool:
        """Whether it is a call that might be queued, and has an argument that is not ready."""
        if not (self.targets or (self.converts and self.fallback.is_foreseeable)):
            return False
        if self.context is None or self.context.device_type == "gpu":
            return False
        arrays = (*self.arrays.values(),)
        writes = [each for each in self.targets if id(each) in self.arrays]
        if _core.wait_for(arrays, False, 0) and (not writes or _core.wait_for((*writes,), True, 0)):
            return False
        return not (_core.is_recording() and any(map(is_tracked, arrays)))

    def _run_now(self) -> Any:
        fallback = self.fallback
        if not self.arrays:
            return self.function(*self.args, **self.kwargs)
        if not fallback.needs_values:
            for key, array in self.arrays.items():
                self.stand_ins[key] = numpy.broadcast_to(array._dtype.type(), array.shape)
            return self._call()
        reads, writes, may_share = self._sort_arrays()
        if not reads and not writes:
            return self._call()
        if may_share:
            try:
                return self._run_as_task(reads, writes)
            except ValueError as error:
                if not (reads and _REFUSED_WRITE.search(str(error))):
                    raise
            self.sources.clear()
        return self._run_on_copies(reads + writes)

    def _find_arrays(self, values: Iterable[Any], depth: int) -> bool:
        """Notes what the values are. Returns whether any array of Plait's is among them."""
        has_arrays = False
        for value in values:
            kind = type(value)
            if kind in _PLAIN:
                continue
            if isinstance(value, _core.Array):
                self.arrays[id(value)], has_arrays = value, True
                self.context = self.context or value.context
            elif isinstance(value, numpy.ndarray):
                self.hosts.append(value)
                self.has_foreign |= has_own_arithmetic(value)
                self.is_plain &= kind is numpy.ndarray and not value.dtype.hasobject
            elif isinstance(value, (list, tuple, dict, deque)):
                if depth == _DEEPEST:
                    raise ArgumentError(f"{self.fallback.name}: an argument is nested too deeply")
                items = value.values() if isinstance(value, dict) else value
                if not _PLAIN.issuperset(map(type, items)) and self._find_arrays(items, depth + 1):
                    self.holders.add(id(value))
                    has_arrays = True
            elif kind is type:
                self.is_plain &= value.__module__ in ("builtins", "numpy")
            elif not isinstance(value, _ALSO_PLAIN):
                self.is_plain = False
                self.has_foreign |= has_own_arithmetic(value)
        return has_arrays

    def _sort_arrays(self) -> tuple[tuple[Any, ...], tuple[Any, ...], bool]:
        """The arrays to read, those to write, and whether NumPy may have their own memory."""
        fallback = self.fallback
        written = [*map(id, self.targets)]
        refuses_tracked = fallback.needs_gradient and _core.is_recording()
        reads, writes, may_share = [], [], self.is_plain and fallback.may_share
        for key, array in self.arrays.items():
            if refuses_tracked and is_tracked(array):
                raise AutogradError(
                    f"{fallback.name} would run NumPy's own code, through which no gradient "
                    "flows. Use the functions that Plait implements, or pass x.detach()"
                )
            if key in written:
                writes.append(array)
                may_share &= 0 not in array._strides  # the copy of a broadcast view is read-only
            elif isinstance(array, Scalar):
                value = array.item()
                is_weak = type(array) is WeakFloat and not fallback.path.startswith("ndarray.")
                self.stand_ins[key] = value if is_weak else array._dtype.type(value)
                continue
            else:
                reads.append(array)
            may_share &= array.context.device_type != "gpu"
        return tuple(reads), tuple(writes), may_share

    def _run_as_task(self, reads: tuple[Any, ...], writes: tuple[Any, ...]) -> Any:
        results: list[Any] = []
        errors: list[BaseException] = []

        def body(job: _core.Job) -> None:
            # An error goes to the caller and not to the task, since the arrays stay valid.
            try:
                if job.failure is None:
                    views = job.read_views() + job.write_views() if writes else job.read_views()
                    for array, view in zip(reads + writes, views, strict=True):
                        self.stand_ins[id(array)] = view
                        self.sources[id(view)] = view, array
                    results.append(self._call())
            except BaseException as error:
                errors.append(error)
            job.finish()

        # Waiting first means that Ctrl-C, or a failed argument, leaves no task behind.
        _core.wait_for(reads, False, None)
        if writes:
            _core.wait_for(writes, True, None)
        with _core.ModeChange(sync=True):
            _core.push(body, reads, writes, 0, self.fallback.name)
        if errors:
            raise errors.pop()
        return results.pop()

    def _run_on_copies(self, arrays: tuple[Any, ...]) -> Any:
        copies = []
        for array in arrays:
            copy = self.stand_ins[id(array)] = _copy_with_layout(array)
            root = root_of(copy)
            self.sources[id(root)] = copy, array
            copies.append((array, copy, root, root.tobytes()))
        result = self._call()
        for array, copy, root, before in copies:
            if root.tobytes() != before:
                array[...] = copy
        return result

    def _call(self) -> Any:
        args = map(self._replace, self.args)
        if not self.kwargs:
            return self.function(*args)
        return self.function(*args, **{k: self._replace(v) for k, v in self.kwargs.items()})

    def _replace(self, value: Any) -> Any:
        if id(value) not in self.holders:
            return self.stand_ins.get(id(value), value)
        if isinstance(value, dict):
            return {key: self._replace(item) for key, item in value.items()}
        items = [*map(self._replace, value)]
        return tuple(items) if isinstance(value, tuple) else items


def _calls_python(function: Function) -> bool:
    """Whether it is a ufunc from `frompyfunc`, or a method of one."""
    ufunc = getattr(function, "__self__", function)
    return isinstance(ufunc, numpy.ufunc) and all("O" in loop for loop in ufunc.types)


def _unpacked(targets: tuple[Any, ...]) -> tuple[Any, ...]:
    """`out` may be a tuple of arrays, or None."""
    groups = [each if type(each) is tuple else (each,) for each in targets]
    return tuple([each for group in groups for each in group if each is not None])


def _copy_with_layout(array: Any) -> HostArray:
    """A copy with the same strides, so that `order="K"` and views mean the same for both."""
    shape, strides, dtype = array.shape, array._strides, array._dtype
    if array.size == 0:
        array.wait_to_read()
        return numpy.empty(shape, dtype)
    start, end = _core.byte_span(shape, strides, dtype.itemsize)
    count = (end - start) // dtype.itemsize
    span = _core.strided_view(array.detach(), (count,), (dtype.itemsize,), start)
    copy: HostArray = numpy.ndarray(shape, dtype, span.asnumpy(), -start, strides)
    copy.flags.writeable = not spec_of(array).repeats_elements
    return copy
