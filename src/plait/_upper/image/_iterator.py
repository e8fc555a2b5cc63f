"""Batches of augmented images, from a RecordIO file or from a list of files."""

from pathlib import Path
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_current, as_nd
from plait._upper._records import Records, unpack
from plait._upper.image._augmenters import CreateAugmenter
from plait._upper.image._decoding import imdecode
from plait._upper.io import DataBatch, DataDesc, DataIter
from plait._upper.io._arrays import Epochs, part_of
from plait.engine._errors import ArgumentError, FormatError


class ImageIter(DataIter):
    """Batches of `data_shape`, which is channels, height and width.

    The images are the records of `path_imgrec`, or else files under `path_root`. Those are named by
    `imglist`, whose entries are labels and then a name, or by `path_imglist`, whose lines have a
    key, labels and a name between tabs. Beside records and their `path_imgidx`, a list selects
    them by key and replaces their labels. Without `aug_list`, `kwargs` go to `CreateAugmenter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: tuple[int, int, int],
        label_width: int = 1,
        path_imgrec: Any = None,
        path_imglist: Any = None,
        path_root: Any = None,
        path_imgidx: Any = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise ArgumentError(f"data_shape must be 1 or 3, a height and a width: {data_shape}")
        if aug_list is not None and kwargs:
            raise ArgumentError(f"aug_list leaves no use for {', '.join(kwargs)}")
        self.data_shape, self.label_width, self.dtype = tuple(data_shape), label_width, dtype
        self.auglist = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.path_root = path_root
        self._records = Records(path_imgrec, path_imgidx) if path_imgrec else None
        self._listed = _read_list(path_imglist, imglist)
        if path_imglist and not self._listed:
            raise FormatError(f"{path_imglist} lists no images")
        if self._records is None and not self._listed:
            raise ArgumentError("ImageIter needs path_imgrec, path_imglist or imglist")
        if self._records is not None and self._listed and not path_imgidx:
            raise ArgumentError("a list beside path_imgrec needs path_imgidx")
        keys = list(self._listed or self._records.keys)  # type: ignore[union-attr]
        used = len(keys) - len(keys) % max(num_parts, 1)  # so that the parts are equally long
        self._keys = [keys[at] for at in part_of(used, part_index, num_parts)]
        self.num_image = len(self._keys)
        self._epochs = Epochs(self.num_image, batch_size, shuffle, last_batch_handle)
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]

    def reset(self) -> None:
        self._epochs.restart()

    def hard_reset(self) -> None:
        """Starts the next epoch, without any examples that would roll over."""
        self._epochs.restart(forget=True)

    def next(self) -> DataBatch:
        if (batch := self._epochs.advance()) is None:
            raise StopIteration
        labels, images = zip(*(self._example(self._keys[at]) for at in batch[0]), strict=True)
        label = nd.array(np.reshape(labels, self.provide_label[0].shape), dtype=self.dtype)
        return DataBatch([as_current(nd.stack(*images))], [as_current(label)], batch[1])

    def read_image(self, fname: str) -> bytes:
        """The contents of a listed file."""
        return Path(self.path_root or "", fname).read_bytes()

    def imdecode(self, s: bytes) -> Any:
        """Decodes an image, with as many channels as `data_shape` has."""
        return imdecode(s, int(self.data_shape[0] == 3))

    def augmentation_transform(self, data: Any) -> Any:
        """Applies the augmenters."""
        for augment in self.auglist:
            data = augment(data)
        return data

    def postprocess_data(self, datum: Any) -> Any:
        """Puts the channels first."""
        return datum.transpose((2, 0, 1))

    def _example(self, key: int) -> tuple[Any, Any]:
        label, name = self._listed.get(key, (None, ""))
        if self._records is None:
            encoded = self.read_image(name)
        else:
            header, encoded = unpack(self._records.by_key(key))
            label = header.label if label is None else label
        if np.size(label) != self.label_width:
            raise ArgumentError(f"image {key} has {np.size(label)} labels, not {self.label_width}")
        image = self.postprocess_data(self.augmentation_transform(self.imdecode(encoded)))
        if image.shape != self.data_shape:
            raise ArgumentError(f"image {key} ends with shape {image.shape}, not {self.data_shape}")
        return np.ravel(label), as_nd(image).astype("float32", copy=False)


def _read_list(path: Any, entries: Any) -> dict[int, tuple[Any, str]]:
    if not path:
        return {key: (np.ravel(each[:-1]), each[-1]) for key, each in enumerate(entries or (), 1)}
    try:
        lines = filter(None, map(str.strip, Path(path).read_text("utf-8-sig").splitlines()))
        rows = (line.split("\t") for line in lines)
        return {int(key): (np.array(labels, float), name) for key, *labels, name in rows}
    except ValueError as error:
        raise FormatError(f"{path} must have a key, labels and a name a line: {error}") from error
