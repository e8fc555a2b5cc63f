"""Compiled kernels on disk, one file each, shared by processes that take no lock.

A file is written atomically, so a reader never sees part of one. It begins with a checksum, so
that a file that was damaged later is compiled again and not loaded.
"""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from plait._atomic import write_atomically

CHECKSUM_BYTES = hashlib.sha256().digest_size
LIMIT_BYTES = 1 << 30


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
        _trim(entry.parent)
        write_atomically(entry, lambda file: file.write(_checksum(entry, content) + content))


@cache
def _trim(folder: Path) -> None:
    """Deletes the oldest entries beyond the limit, once in each process that adds any."""
    with suppress(OSError):  # as when another process is trimming too
        found = [(entry.stat(), entry) for entry in folder.glob("[0-9a-f]" * 2 * CHECKSUM_BYTES)]
        total = 0
        for status, entry in sorted(found, key=lambda pair: -pair[0].st_mtime):
            total += status.st_size
            if total > LIMIT_BYTES:
                entry.unlink()


def _checksum(entry: Path, content: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + content).digest()
