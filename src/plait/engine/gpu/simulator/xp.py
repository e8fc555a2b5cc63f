"""What a simulated GPU has in place of CuPy: NumPy, held to CuPy's rules.

Results are always device arrays, host arrays cannot be mixed in, and only the names and keywords
in `names` exist. So code that runs here has a good chance of running on a card.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from plait.engine._errors import DeviceError
from plait.engine.gpu.simulator import names as names

HostArray = np.ndarray[Any, Any]
Function = Callable[..., Any]


class BlockingError(DeviceError):
    """Inside `never_blocking`, a call was made for which CuPy would wait for the device."""


class _Thread(threading.local):
    may_block = True


_thread = _Thread()


@contextmanager
def never_blocking() -> Iterator[None]:
    """On this thread, refuses whatever would make the host wait for a real device."""
    before, _thread.may_block = _thread.may_block, False
    try:
        yield
    finally:
        _thread.may_block = before


def _block(what: str) -> None:
    if not _thread.may_block:
        raise BlockingError(f"{what} would make the host wait for the GPU, which no operator may")


class DeviceArray(np.ndarray[Any, Any]):
    """Stands in for `cupy.ndarray`. The methods in `names.METHODS` are added below."""

    def get(
        self,
        stream: object = None,
        order: Any = "C",
        out: HostArray | None = None,
        blocking: bool = True,
    ) -> HostArray:
        """A copy on the host."""
        values = _read(self, "get()")
        if out is None:
            return values.copy(order)
        _copy_exactly("get", values, out)
        return out

    def set(self, arr: HostArray, stream: object = None) -> None:
        """Copies a host array in."""
        if not _is_host_array(arr):
            raise TypeError(f"set: needs a NumPy array, not {type(arr).__name__}")
        _copy_exactly("set", arr, _memory(self))

    def __getitem__(self, key: Any) -> Any:
        return _memory(self)[_host_key(key)].view(DeviceArray)

    def __setitem__(self, key: Any, value: Any) -> None:
        _check_operand("assignment", value)
        with np.errstate(all="ignore"):
            _memory(self)[_host_key(key)] = _memory(value) if _is_device_array(value) else value

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __index__(self) -> NoReturn:
        raise TypeError("a GPU array cannot be used as a Python index. Call int() on it first")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if ufunc.__name__ in _COMPARISONS:  # NumPy has turned a scalar on the left into an array
            inputs = tuple(x[()] if _is_host_array(x) and x.ndim == 0 else x for x in inputs)
        return getattr(getattr(xp, ufunc.__name__), method)(*inputs, **kwargs)

    def __array_function__(
        self, func: Function, types: Any, args: Any, kwargs: Mapping[str, Any]
    ) -> Any:
        if func is not getattr(np, func.__name__, None):  # such as those of `numpy.linalg`
            return NotImplemented
        return getattr(xp, func.__name__)(*args, **kwargs)


_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_READERS = "item tolist tobytes __bool__ __int__ __float__ __complex__ __repr__ __str__ __format__"
_SCALARS = (bool, int, float, complex, np.generic)


def _is_device_array(value: object) -> bool:
    return isinstance(value, DeviceArray)


def _is_host_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and not isinstance(value, DeviceArray)


def _memory(array: DeviceArray) -> HostArray:
    return array.view(np.ndarray)


def _read(array: DeviceArray, what: str) -> HostArray:
    _block(what)
    return _memory(array)


def _copy_exactly(what: str, source: HostArray, out: HostArray) -> None:
    if source.dtype != out.dtype:
        raise TypeError(f"{what}: cannot copy {source.dtype} to {out.dtype}")
    if source.shape != out.shape:
        raise ValueError(f"{what}: cannot copy shape {source.shape} to {out.shape}")
    out[...] = source


def _host_key(key: Any) -> tuple[Any, ...]:
    """CuPy takes lists and host arrays in a key too, and uploads them."""
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(_memory(part) if _is_device_array(part) else part for part in parts)
    arrays = (np.asarray(part) for part in parts if isinstance(part, np.ndarray | list))
    if any(array.dtype == bool for array in arrays):
        _block("indexing with a mask")
    # With an ellipsis, NumPy gives one element as a 0-d view, which is what CuPy always does.
    return parts if any(part is ... for part in parts) else (*parts, ...)


def _refuse(what: str, value: object) -> NoReturn:
    kind = "NumPy array" if isinstance(value, np.ndarray) else type(value).__name__
    raise TypeError(
        f"{what}: got a {kind} on the host, where CuPy needs an array on the GPU. Copy it there "
        "with `asarray`"
    )


def _check_operand(what: str, value: object) -> None:
    if not isinstance(value, (DeviceArray, *_SCALARS)):
        _refuse(what, value)


def _check_keywords(what: str, given: Mapping[str, Any], allowed: frozenset[str]) -> None:
    if unknown := given.keys() - allowed:
        known = ", ".join(sorted(allowed)) or "none"
        raise TypeError(
            f"{what}: a simulated GPU does not take the keyword {min(unknown)!r}, and CuPy may "
            f"not. Keywords: {known}"
        )


def _waits(name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
    if name == "where":
        return len(args) == 1
    if name == "repeat":
        return _is_device_array(args[1] if len(args) > 1 else kwargs.get("repeats"))
    if name in ("arange", "eye", "tri", "identity"):  # the size of the result depends on these
        return any(map(_is_device_array, (*args, *kwargs.values())))
    return name in names.BLOCKING


def _compute(
    what: str, function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> Any:
    """Runs a NumPy function on the memory of device arrays, and gives device arrays back."""
    originals: dict[int, DeviceArray] = {}

    def unwrap(value: Any) -> Any:
        if isinstance(value, DeviceArray):
            memory = _memory(value)
            originals[id(memory)] = value
            return memory
        if isinstance(value, np.ndarray):
            _refuse(what, value)
        return type(value)(map(unwrap, value)) if type(value) in (list, tuple) else value

    def wrap(result: Any) -> Any:
        if isinstance(result, list | tuple):
            return (list if isinstance(result, list) else tuple)(map(wrap, result))
        if id(result) in originals:  # as with `out`
            return originals[id(result)]
        return None if result is None else np.asarray(result).view(DeviceArray)

    try:
        host_args, host_kwargs = unwrap(args), {key: unwrap(value) for key, value in kwargs.items()}
        with np.errstate(all="ignore"):  # a GPU has no floating-point warnings
            return wrap(function(*host_args, **host_kwargs))
    finally:
        originals.clear()  # the recursive functions are cycles, which would keep the arrays


def _function(name: str, function: Function, keywords: frozenset[str], on_array: bool) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        _check_keywords(name, kwargs, keywords)
        if on_array and args:
            for item in args[0] if isinstance(args[0], list | tuple) else args[:1]:
                if not _is_device_array(item):
                    _refuse(name, item)
        if _waits(name, args, kwargs):
            _block(f"{name}()")
        return _compute(name, function, args, kwargs)

    call.__name__ = call.__qualname__ = name
    return call


def _reader(name: str) -> Function:
    def read(self: DeviceArray, *args: Any) -> Any:
        return getattr(_read(self, f"{name.strip('_')}()"), name)(*args)

    return read


def _query(function: Function) -> Function:
    return lambda *args: function(*(_memory(x) if _is_device_array(x) else x for x in args))


class _Ufunc:
    def __init__(self, name: str) -> None:
        self.__name__, self._ufunc = name, getattr(np, name)
        for method, supported in names.UFUNC_METHODS.items():
            if name in supported:
                function = getattr(self._ufunc, method)
                keywords = names.UFUNC_METHOD_KEYWORDS[method]
                setattr(self, method, _function(f"{name}.{method}", function, keywords, True))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _check_keywords(self.__name__, kwargs, names.UFUNC_KEYWORDS)
        for operand in args[: self._ufunc.nin]:
            _check_operand(self.__name__, operand)
        return _compute(self.__name__, self._ufunc, args, kwargs)


def array(obj: Any, dtype: Any = None, copy: bool | None = True, order: Any = "K") -> Any:
    """A device array with these values. Those on the host are always copied."""
    if _is_device_array(obj):
        return obj.astype(obj.dtype if dtype is None else dtype, order=order, copy=bool(copy))
    values = np.array(obj, dtype, order=order)
    if values.dtype.kind not in "biufc":
        raise ValueError(f"a GPU array cannot have dtype {values.dtype}")
    return values.view(DeviceArray)


def asarray(a: Any, dtype: Any = None, order: Any = None) -> Any:
    """As `array`, but a device array that already suits is not copied."""
    return array(a, dtype, False, order or "K")


def asnumpy(a: Any, stream: object = None, order: Any = "C") -> Any:
    """The values on the host."""
    return a.get(order=order) if _is_device_array(a) else np.asarray(a, order=order)


class _Library(ModuleType):
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a simulated GPU has only a part of CuPy, and {name!r} is not in it")


def _library() -> ModuleType:
    library = _Library("simulated_cupy")
    members = vars(library)
    members.update(ndarray=DeviceArray, array=array, asarray=asarray, asnumpy=asnumpy)
    members.update({name: getattr(np, name) for name in names.SAME_AS_NUMPY})
    members.update({name: _Ufunc(name) for name in names.UFUNCS if hasattr(np, name)})
    members.update({name: _query(getattr(np, name)) for name in names.QUERIES})
    for table, on_array in (names.NEEDS_NO_ARRAY, False), (names.NEEDS_AN_ARRAY, True):
        for name, keywords in table.items():
            if hasattr(np, name):  # a few are newer than NumPy 2.0
                members[name] = _function(name, getattr(np, name), keywords, on_array)
    members["linalg"] = linalg = _Library("simulated_cupy.linalg")
    for name, keywords in names.LINALG.items():
        setattr(linalg, name, _function(name, getattr(np.linalg, name), keywords, True))
    members["fft"] = fft = _Library("simulated_cupy.fft")
    vars(fft)["config"] = SimpleNamespace(clear_plan_cache=lambda: None)
    for name in names.FOURIER_TRANSFORMS:
        setattr(fft, name, _function(name, getattr(np.fft, name), frozenset(), True))
    return library


def _add_methods() -> None:
    for name, keywords in names.METHODS.items():
        setattr(DeviceArray, name, _function(name, getattr(np.ndarray, name), keywords, True))
    for name in _READERS.split():
        setattr(DeviceArray, name, _reader(name))


_add_methods()
xp: Any = _library()
