"""Plait's errors. Each is a `PlaitError`, and also the built-in error that fits."""

import operator
from typing import SupportsIndex

import numpy.linalg


class PlaitError(RuntimeError):
    """The base of every error that Plait raises."""

    __module__ = "plait"


class ArgumentError(PlaitError, ValueError):
    """A shape, attribute or setting has a value that cannot be used."""


class ArgumentTypeError(PlaitError, TypeError):
    """An argument has the wrong type or dtype."""


class UnsupportedError(ArgumentTypeError):
    """NumPy takes this dtype or option, and `plait.np` does not."""


class AxisError(ArgumentError, IndexError):
    """An array has no such axis."""


class RangeError(ArgumentError, OverflowError):
    """A number or a size does not fit its type."""


class SharingError(ArgumentError, BufferError):
    """Memory cannot be exchanged with another library."""


class LinAlgError(ArgumentError, numpy.linalg.LinAlgError):
    """A matrix has the wrong shape, or cannot be factorised."""


class BoundsError(PlaitError, IndexError):
    """An index is out of range."""


class AllocationError(PlaitError, MemoryError):
    """There is no memory for an array."""


class AutogradError(PlaitError):
    """A gradient cannot be recorded or computed."""


class DebugError(PlaitError):
    """Debug mode has caught a closure or a kernel doing what it must not."""


class NaNError(DebugError, FloatingPointError):
    """Debug mode has found the task that first produced a NaN."""


class DeviceError(PlaitError):
    """A device cannot be used."""


class RankError(PlaitError):
    """This process cannot work with the other ranks, or one of them has failed."""


class WaitTimeoutError(PlaitError, TimeoutError):
    """The work did not finish in the time allowed. It is still queued."""


class FormatError(PlaitError, ValueError):
    """A file is corrupt, or of another kind."""


class FileError(OSError, PlaitError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no such file or folder."""


class FilePermissionError(FileError, PermissionError):
    """This user may not use the file."""


class FolderError(FileError, IsADirectoryError):
    """A folder is where a file should be."""


class named:
    """Prefixes the message of any PlaitError from the block with the function's name.

    A generator would put the error in a cycle, and so keep the caller's arrays, in Python 3.13.
    """

    def __init__(self, function: str) -> None:
        self._function = function

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, PlaitError):
            raise type(error)(f"{self._function}: {error}") from None


def as_integer(value: SupportsIndex, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{what} must be an integer, not {value!r}") from None


def file_error(error: OSError, function: str, path: str) -> FileError:
    """The system's error as one of Plait's."""
    kinds = (kind for kind in FileError.__subclasses__() if type(error) in kind.__bases__)
    return next(kinds, FileError)(error.errno, f"{function}: {error.strerror}", path)


def late_error_class(error: BaseException) -> str | None:
    """The name of the class that users get if an operator's Python code raises `error`.

    None if `error` is not one of the ways in which an operator fails.
    """
    kinds = (BoundsError, LinAlgError, ArgumentError, NaNError, DebugError, DeviceError)
    found = (kind.__name__ for kind in kinds if isinstance(error, kind))
    return "AllocationError" if isinstance(error, MemoryError) else next(found, None)
