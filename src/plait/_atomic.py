"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well, and otherwise disappears.

    A symbolic link is followed. A pipe or a device cannot be replaced, and is written directly.
    """
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):  # it names a folder, which `realpath` would hide
            raise
        old = None
    if old and not stat.S_ISREG(old.st_mode):
        with open(path, "wb") as file:
            yield file
        return
    if old and not os.access(path, os.W_OK):  # a rename would not ask
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".plait-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if old else 0o666  # nobody may open the draft who could not open the old file
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                _copy_access(old, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a crash could leave the new name on unwritten data
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _copy_access(old: os.stat_result, descriptor: int) -> None:
    """As far as this user and this file system allow."""
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
