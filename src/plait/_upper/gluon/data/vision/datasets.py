"""Data sets of images and labels, from local files. Nothing is downloaded.

An image is uint8, with the axes height, width and channel. `transform` is a function of an image
and its label. `root` is by default a folder in `datasets` under `MXNET_HOME` or `~/.mxnet`.
"""

import errno
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper import image
from plait._upper._host import as_current, mxnet_home
from plait._upper._idx import read_idx
from plait._upper._records import unpack
from plait._upper.gluon.data.dataset import Dataset, RecordFileDataset
from plait.context import cpu
from plait.engine._errors import FormatError, MissingFileError

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "ImageFolderDataset",
    "ImageRecordDataset",
]

_Path = str | os.PathLike[str]
_Transform = Callable[[Any, Any], Any] | None


def _example(transform: _Transform, picture: Any, label: Any) -> Any:
    return (picture, label) if transform is None else transform(picture, label)


class _InMemory(Dataset):
    _folder: str

    def __init__(
        self, root: _Path | None = None, train: bool = True, transform: _Transform = None
    ) -> None:
        default = mxnet_home() / "datasets" / self._folder
        self._root = default if root is None else Path(root).expanduser()
        self._transform = transform
        images, labels = self._read(train)
        if len(images) != len(labels):
            raise FormatError(f"{self._root} has {len(images)} images, but {len(labels)} labels")
        self._data = as_current(nd.array(images, cpu(), "uint8"))
        self._label = labels.astype(np.int32)

    def __getitem__(self, idx: Any) -> Any:
        return _example(self._transform, self._data[idx], self._label[idx])

    def __len__(self) -> int:
        return len(self._label)

    def _read(self, train: bool) -> tuple[Any, Any]:
        raise NotImplementedError

    def _find(self, *names: str) -> Path:
        for name in names:
            if (self._root / name).exists():
                return self._root / name
        advice = f"Plait downloads nothing. Put the files of {type(self).__name__} in place"
        raise MissingFileError(errno.ENOENT, advice, str(self._root / names[0]))


class MNIST(_InMemory):
    """Handwritten digits, from `train-images-idx3-ubyte.gz` and the like, compressed or not."""

    _folder = "mnist"

    def _read(self, train: bool) -> tuple[Any, Any]:
        part = "train" if train else "t10k"
        images, labels = f"{part}-images-idx3-ubyte", f"{part}-labels-idx1-ubyte"
        pixels = read_idx(self._find(f"{images}.gz", images), 3)
        return pixels[..., None], read_idx(self._find(f"{labels}.gz", labels), 1)


class FashionMNIST(MNIST):
    """Clothes, in files like those of `MNIST`."""

    _folder = "fashion-mnist"


class CIFAR10(_InMemory):
    """Small photographs in 10 classes, from the `.bin` files of the binary version."""

    _folder = "cifar10"

    def _read(self, train: bool) -> tuple[Any, Any]:
        names = [f"data_batch_{i}.bin" for i in range(1, 6)] if train else ["test_batch.bin"]
        images, labels = self._read_rows("cifar-10-batches-bin", names, 1)
        return images, labels[:, 0]

    def _read_rows(self, unpacked: str, names: list[str], labels: int) -> tuple[Any, Any]:
        width, parts = labels + 3 * 32 * 32, []
        for name in names:
            path = self._find(name, f"{unpacked}/{name}")
            parts.append(np.fromfile(path, np.uint8))
            if parts[-1].size % width:
                raise FormatError(f"{path} does not consist of records of {width} bytes")
        rows = np.concatenate(parts).reshape(-1, width)
        return rows[:, labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, :labels]


class CIFAR100(CIFAR10):
    """The same in 20 classes, or in 100 with `fine_label`, from `train.bin` or `test.bin`."""

    _folder = "cifar100"

    def __init__(
        self,
        root: _Path | None = None,
        fine_label: bool = False,
        train: bool = True,
        transform: _Transform = None,
    ) -> None:
        self._fine_label = fine_label
        super().__init__(root, train, transform)

    def _read(self, train: bool) -> tuple[Any, Any]:
        images, labels = self._read_rows(
            "cifar-100-binary", ["train.bin" if train else "test.bin"], 2
        )
        return images, labels[:, int(self._fine_label)]


class ImageRecordDataset(RecordFileDataset):
    """The images and labels of a `.rec` file. With a `flag` of 0 they are grey."""

    def __init__(self, filename: _Path, flag: int = 1, transform: _Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: Any) -> Any:
        header, encoded = unpack(super().__getitem__(idx))
        return _example(self._transform, image.imdecode(encoded, self._flag), header.label)


class ImageFolderDataset(Dataset):
    """JPEG and PNG files, in a folder for each class. With a `flag` of 0 they are grey.

    `synsets` has the sorted names of the classes, and `items` each file's path and label.
    """

    def __init__(self, root: _Path, flag: int = 1, transform: _Transform = None) -> None:
        self._flag, self._transform = flag, transform
        entries = sorted(Path(root).expanduser().iterdir())
        folders = [entry for entry in entries if entry.is_dir()]
        ignored = [entry for entry in entries if not entry.is_dir()]
        self.synsets = [folder.name for folder in folders]
        self.items: list[tuple[str, int]] = []
        for label, folder in enumerate(folders):
            for path in sorted(folder.iterdir()):
                if path.suffix.lower() in (".jpg", ".jpeg", ".png"):
                    self.items.append((str(path), label))
                else:
                    ignored.append(path)
        if ignored:
            warnings.warn(
                f"ignoring what is not a JPEG or PNG file in a class's folder: {len(ignored)} in "
                f"all, such as {ignored[0]}",
                stacklevel=2,
            )

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        return _example(self._transform, image.imread(path, self._flag), label)

    def __len__(self) -> int:
        return len(self.items)
