"""The one way in which Plait writes a file: the old one is replaced only when the new one is whole.

These are functions and not a context manager, because Ctrl-C can arrive between a context manager
and its block, where neither would remove the temporary file.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NoReturn


def write_atomically(path: str | os.PathLike[str], write: Callable[[BinaryIO], object]) -> None:
    """Calls `write` with a temporary file beside `path`, and then renames that file to `path`.

    A symbolic link is followed. What has no name to replace, such as a pipe, a device or a deleted
    file behind `/dev/fd`, is written directly.
    """
    path = os.fspath(path)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):  # it names a folder, which `realpath` would hide
            raise
        old = None
    target = os.path.realpath(path)
    if old and not os.path.isfile(target):
        with open(path, "wb") as file:
            write(file)
        return
    if old and not os.access(path, os.W_OK):  # a rename ignores the file's own permissions
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    temporary = os.path.join(os.path.dirname(target), f".plait-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666  # private until it has the old file's permissions
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            if old:
                _copy_permissions(old, file.fileno())
            write(file)
            file.flush()
            os.fsync(file.fileno())  # otherwise a power cut could leave the name on unwritten data
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            raise OSError(error.errno, error.strerror, path) from None
        raise


class _Cancelled(Exception):
    pass


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raises the error that `write_atomically` would meet in opening `path`. Changes no file."""

    def cancel(_: BinaryIO) -> NoReturn:
        raise _Cancelled

    with suppress(_Cancelled):
        write_atomically(path, cancel)


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    """Copies the owner, group and mode, as far as this user and this file system allow."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
