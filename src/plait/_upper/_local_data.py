"""The functions of `test_utils` with which MXNet's tutorials fetch data. They read local files."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from plait._upper.gluon import utils
from plait._upper.gluon.data.vision import MNIST


def get_mnist() -> dict[str, Any]:
    """NumPy arrays named `train_data`, `train_label`, `test_data` and `test_label`.

    The files are those of `gluon.data.vision.MNIST`: in the current folder, or else in its own.
    """
    root = "." if any(Path().glob("train-images-idx3-ubyte*")) else None
    arrays = {}
    for part in ("train", "test"):
        images, labels = MNIST(root, part == "train")[:]
        arrays[f"{part}_data"] = images.asnumpy().transpose(0, 3, 1, 2) / np.float32(255)
        arrays[f"{part}_label"] = labels.astype(np.int8)
    return arrays


def download(
    url: str,
    fname: str | None = None,
    dirname: str | None = None,
    overwrite: bool = False,
    retries: int = 5,
) -> str:
    """The path of a file that was downloaded before. Plait itself downloads nothing."""
    path = os.path.join(dirname or "", fname or url.rsplit("/", 1)[-1])
    return utils.download(url, path, overwrite)
