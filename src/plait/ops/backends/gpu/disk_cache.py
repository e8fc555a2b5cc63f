"""Compiled kernels on disk, one file each, shared by processes that take no lock.

A file is written under a temporary name and then renamed, so a reader never sees part of one. It
begins with a checksum, because a crash or a full disk can still leave it damaged.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

CHECKSUM_BYTES = hashlib.sha256().digest_size


def entry_for(folder: Path, key: str) -> Path:
    return folder / "kernels" / hashlib.sha256(key.encode()).hexdigest()


def read(entry: Path) -> bytes | None:
    """What was stored, or None if the entry is missing or damaged."""
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    content = stored[CHECKSUM_BYTES:]
    return content if stored[:CHECKSUM_BYTES] == _checksum(entry, content) else None


def write(entry: Path, content: bytes) -> None:
    """Does nothing if the folder cannot be written, since the cache is optional."""
    with suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(dir=entry.parent, suffix=".part")
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(entry, content) + content)
            os.replace(temporary, entry)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise


def _checksum(entry: Path, content: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + content).digest()
