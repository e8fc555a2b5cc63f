"""Saving and loading arrays, in MXNet's format."""

import numbers
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from plait import _core
from plait._atomic import write_atomically
from plait.arrays._array import HostArray, NDArray
from plait.engine._closures import push
from plait.engine._context import cpu
from plait.engine._errors import ArgumentError, ArgumentTypeError, file_error
from plait.ops.core.dtypes import float32
from plait.ops.core.specs import Output
from plait.serialization._format import encode
from plait.serialization._reader import Reader

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Loaded = list[NDArray] | dict[str, NDArray]

SPARSE_LIMIT = 2**30


def save(fname: Path, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write an array, a list or tuple of arrays, or a dict of them by name, to a file.

    It waits for the values, and raises the error of an array that failed. The file is replaced in
    one step, so after any error or an interrupt the old one is whole.
    """
    _core.check_may_wait("save")
    path = as_path(fname, "save")
    names, arrays = _names_and_arrays(data)
    if any(array._dtype.kind == "c" for array in arrays):
        raise ArgumentTypeError(
            "save: MXNet's format has no complex dtype. Save .real and .imag, or use pickle"
        )
    contexts = [array.context for array in arrays]
    on_host = [a.copyto(cpu()) if a.context.device_type == "gpu" else a for a in arrays]

    def write(file: BinaryIO, *views: HostArray) -> Exception | None:
        # An error is returned and not raised, so that it is not reported again at exit. A caller
        # that was interrupted has closed the file, and the error from that is meant to be dropped.
        try:
            file.writelines(encode(views, contexts, names))
        except Exception as error:
            return error
        return None

    def write_in_task(file: BinaryIO) -> None:
        # One task reads all the arrays, so no other thread's write can come between two of them.
        if error := push(partial(write, file), reads=on_host, name="save").result():
            raise error

    with as_plait_errors("save", path):
        write_atomically(path, write_in_task)


def load(fname: Path, *, sparse_limit: int = SPARSE_LIMIT) -> Loaded:
    """Read a file of `save`, Plait's or MXNet's: a dict if it has names, and otherwise a list.

    An array returns to the GPU that it was saved from if there is one, and otherwise to cpu(0).
    With a warning, bfloat16 becomes float32 and sparse arrays become dense. The zeros that this
    adds may take `sparse_limit` bytes in all.
    """
    _core.begin_call("load")
    path = as_path(fname, "load")
    _check_limit(sparse_limit, "load")
    label = f"load: {path!r}"
    with as_plait_errors("load", path), open(path, "rb") as file:
        if not file.seekable():
            return _buffer_reader(label, file.read(), sparse_limit).read_file()

        def fetch(offset: int, out: memoryview) -> int:
            file.seek(offset)
            return file.readinto(out)

        return Reader(label, fetch, file.seek(0, os.SEEK_END), sparse_limit).read_file()


def load_frombuffer(
    buf: bytes | bytearray | memoryview, *, sparse_limit: int = SPARSE_LIMIT
) -> Loaded:
    """As `load`, from the contents of a file."""
    _core.begin_call("load_frombuffer")
    _check_limit(sparse_limit, "load_frombuffer")
    return _buffer_reader("load_frombuffer", buf, sparse_limit).read_file()


for _function in (save, load, load_frombuffer):
    _function.__module__ = NDArray.__module__


# MXNet's pickle of an array calls `NDArray(None)`, and then gives that a record as its state.

_blanks: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()


def _new_blank(cls: type[NDArray], *args: object, **kwargs: object) -> NDArray:
    if len(args) != 1 or args[0] is not None or kwargs:
        raise ArgumentTypeError("NDArray cannot be called. Make an array with nd.array")
    blank = _core.allocate(cls, Output((0,), float32).as_spec(cpu(), 0))
    _blanks[id(blank)] = blank
    return blank


def _fill_blank(blank: NDArray, state: Mapping[str, Any]) -> None:
    if _blanks.pop(id(blank), None) is None:
        raise ArgumentError("only an array that is being unpickled can be given a state")
    reader = _buffer_reader("MXNet's pickle", state["handle"], SPARSE_LIMIT)
    _core.exchange(blank, reader.read_record())


NDArray.__new__ = staticmethod(_new_blank)  # type: ignore[assignment]
NDArray.__setstate__ = _fill_blank  # type: ignore[attr-defined]


def _buffer_reader(label: str, buffer: Any, sparse_limit: int) -> Reader:
    try:
        data = memoryview(buffer).cast("B")
    except TypeError:
        kind = type(buffer).__name__
        raise ArgumentTypeError(f"{label}: expected contiguous bytes, not {kind}") from None

    def fetch(offset: int, out: memoryview) -> int:
        out[:] = data[offset : offset + out.nbytes]
        return out.nbytes

    return Reader(label, fetch, data.nbytes, sparse_limit)


def _names_and_arrays(data: object) -> tuple[list[bytes], list[NDArray]]:
    """There are no names unless `data` is a mapping."""
    if isinstance(data, _core.Array):
        return [], [_core.alias(data, NDArray)]
    if not isinstance(data, Mapping | list | tuple):
        raise ArgumentTypeError(
            f"save: data must be an NDArray, or a list or dict of them, not {type(data).__name__}"
        )
    items = list(data.items() if isinstance(data, Mapping) else enumerate(data))
    for key, item in items:
        if not isinstance(item, _core.Array):
            raise ArgumentTypeError(
                f"save: data[{key!r}] must be an NDArray, not {type(item).__name__}"
            )
    names = [_encode_name(key) for key, _ in items] if isinstance(data, Mapping) else []
    return names, [_core.alias(item, NDArray) for _, item in items]


def _encode_name(name: object) -> bytes:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"save: a name must be a string, not {name!r}")
    try:
        return name.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"save: the name {name!r} cannot be written as UTF-8") from None


def as_path(fname: Path, function: str) -> str:
    if not isinstance(fname, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"{function}: fname must be a path, not {type(fname).__name__}")
    path = os.fsdecode(fname)
    if "\0" in path:
        raise ArgumentError(f"{function}: fname must be a path, but it has a zero byte")
    return path


def _check_limit(limit: object, function: str) -> None:
    if not (isinstance(limit, numbers.Real) and float(limit) >= 0):
        raise ArgumentError(f"{function}: sparse_limit must be a number of bytes, not {limit!r}")


@contextmanager
def as_plait_errors(function: str, path: str) -> Iterator[None]:
    """MXNet code catches MXNetError, and other code OSError, so the error is both."""
    try:
        yield
    except OSError as error:
        # These are not about the file: a signal handler's error, and a failed array's, with a note.
        if error.errno is None or hasattr(error, "__notes__"):
            raise
        raise file_error(error, function, path) from None
