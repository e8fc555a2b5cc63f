"""Finds trained weights in a local folder. Nothing is downloaded."""

import errno
import os
from pathlib import Path

from plait._upper._host import mxnet_home
from plait.engine._errors import ArgumentError, MissingFileError

__all__ = ["get_model_file"]

_model_sha1: dict[str, str] = {}  # GluonNLP adds its models' hashes as it is imported


def get_model_file(name: str, root: str | os.PathLike[str] | None = None) -> str:
    """The path of `name.params` in `root`, or else of `name-HASH.params`, as MXNet stored it.

    `root` is by default the folder `models` in `$MXNET_HOME`, or in `~/.mxnet`.
    """
    folder = Path(root).expanduser() if root else mxnet_home() / "models"
    plain = folder / f"{name}.params"
    found = [plain] if plain.exists() else sorted(folder.glob(f"{name}-{'[0-9a-f]' * 8}.params"))
    if not found:
        message = f"Plait downloads nothing. Put the weights of {name} in this file, or pass root"
        raise MissingFileError(errno.ENOENT, message, str(plain))
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise ArgumentError(f"{folder} has {names}. Copy the one to use to {plain.name}")
    return str(found[0])
