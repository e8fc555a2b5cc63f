"""`io.ImageRecordIter`, which is `ImageIter` with other names for its augmentations."""

import os
import warnings
from functools import partial
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_nd
from plait._upper.image import _augmenters, _colours, _cropping
from plait._upper.image._iterator import ImageIter
from plait._upper.image._resampling import imresize, size_of
from plait._upper.io._arrays import Epochs, part_of
from plait._upper.io._base import DataBatch, DataDesc
from plait.engine._errors import ArgumentError, UnsupportedError

_HINTS = (
    *("ctx", "device_id", "prefetch_buffer", "preprocess_threads", "verbose"),
    *("shuffle_chunk_seed", "shuffle_chunk_size"),
)
# The options that Plait lacks, each with the value that turns it off.
_LACKING = {
    **dict.fromkeys(("max_rotate_angle", "max_shear_ratio", "random_h", "random_s", "random_l"), 0),
    **dict.fromkeys(("max_random_contrast", "max_random_illumination", "min_img_size"), 0),
    **dict.fromkeys(("max_crop_size", "min_crop_size", "rotate"), -1),
    **dict.fromkeys(("max_random_scale", "min_random_scale"), 1),
    **dict.fromkeys(("path_imglist", "rotate_list"), ""),
    "max_img_size": 1e10,
    "seed_aug": None,
}


class ImageRecordIter(ImageIter):
    """Batches of a `.rec` file's images. Each is resized, padded, cropped, recoloured, normalised
    and mirrored, in that order.

    With `round_batch`, a short last batch is filled from the next epoch. `seed` decides the order
    of `shuffle`, and Python's `random` the augmentations. A missing `mean_img` is computed.
    """

    def __init__(
        self,
        *,
        path_imgrec: Any,
        data_shape: tuple[int, int, int],
        batch_size: int,
        path_imgidx: Any = None,
        label_width: int = 1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        num_parts: int = 1,
        part_index: int = 0,
        shuffle: bool = False,
        seed: int = 0,
        round_batch: bool = True,
        resize: int = -1,
        inter_method: int = 1,
        pad: int = 0,
        fill_value: int = 255,
        rand_crop: bool = False,
        random_resized_crop: bool = False,
        min_random_area: float = 1,
        max_random_area: float = 1,
        min_aspect_ratio: float | None = None,
        max_aspect_ratio: float = 0,
        brightness: float = 0,
        contrast: float = 0,
        saturation: float = 0,
        pca_noise: float = 0,
        mean_img: Any = None,
        mean_r: float = 0,
        mean_g: float = 0,
        mean_b: float = 0,
        std_r: float = 1,
        std_g: float = 1,
        std_b: float = 1,
        scale: float = 1,
        mirror: bool = False,
        rand_mirror: bool = False,
        **kwargs: Any,
    ) -> None:
        _check_other_options(kwargs)
        files = {"path_imgrec": path_imgrec, "path_imgidx": path_imgidx}
        super().__init__(
            batch_size, data_shape, label_width, aug_list=[], label_name=label_name, **files
        )
        self.provide_data = [
            DataDesc(data_name, (batch_size, *data_shape), np.dtype(dtype or "float32").type)
        ]
        self._keys = [self._keys[at] for at in part_of(len(self._keys), part_index, num_parts)]
        self.num_image, generator = len(self._keys), np.random.default_rng(seed)
        self._epochs = Epochs(self.num_image, batch_size, shuffle, "pad", round_batch, generator)

        channels, size = data_shape[0], (data_shape[2], data_shape[1])
        steps: list[Any] = self.auglist  # so the mean image is that of the steps before it
        if resize > 0:
            steps.append(_augmenters.ResizeAug(resize, inter_method))
        if pad > 0:
            margins = dict.fromkeys(("top", "bot", "left", "right"), pad)
            steps.append(partial(_cropping.copyMakeBorder, **margins, value=fill_value))
        ratios = _aspect_ratios(min_aspect_ratio, max_aspect_ratio)
        if random_resized_crop:
            areas = min_random_area, max_random_area
            steps.append(_augmenters.RandomSizedCropAug(size, areas, ratios, inter_method))
        elif ratios != (1, 1):
            raise UnsupportedError("ImageRecordIter: an aspect ratio needs random_resized_crop")
        else:
            crop = _augmenters.RandomCropAug if rand_crop else _augmenters.CenterCropAug
            steps += [partial(_enlarged, size=size, interp=inter_method), crop(size)]
        if brightness or contrast or saturation:
            steps += [_augmenters.ColorJitterAug(brightness, contrast, saturation), _clipped]
        if pca_noise > 0:
            components = _colours.EIGENVALUES, _colours.EIGENVECTORS
            steps += [_augmenters.LightingAug(pca_noise, *components), _clipped]

        mean = self._mean_image(mean_img) if mean_img else [mean_r, mean_g, mean_b][:channels]
        deviation = [each / scale for each in (std_r, std_g, std_b)[:channels]]
        if np.any(mean) or deviation != [1] * channels:
            if np.dtype(self.provide_data[0].dtype).kind != "f":
                raise ArgumentError(f"ImageRecordIter: images of {dtype} cannot be normalised")
            steps.append(_augmenters.ColorNormalizeAug(mean, deviation))
        if mirror or rand_mirror:
            steps.append(_augmenters.HorizontalFlipAug(1 if mirror else 0.5))

    def next(self) -> DataBatch:
        batch = super().next()
        batch.data = [batch.data[0].astype(self.provide_data[0].dtype, copy=False)]
        return batch

    def _mean_image(self, path: Any) -> Any:
        """The file has its channels first, and the result has them last."""
        if not os.path.exists(path):
            total: Any = sum(self._example(key)[1].astype("float64") for key in self._keys)
            nd.save(path, {"mean_img": (total / len(self._keys)).astype("float32")})
        saved: Any = nd.load(path)
        arrays = list(saved.values() if isinstance(saved, dict) else saved)
        if [each.shape for each in arrays] != [self.data_shape]:
            raise ArgumentError(f"mean_img: {path} is not one array of shape {self.data_shape}")
        return arrays[0].asnumpy().transpose(1, 2, 0)


def _check_other_options(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name in _LACKING and value not in (None, _LACKING[name]):
            raise UnsupportedError(
                f"ImageRecordIter: Plait lacks {name}. Leave it out, or use image.ImageIter with "
                "an augmenter of your own"
            )
        if name not in _LACKING and name not in _HINTS:
            warnings.warn(f"ImageRecordIter ignores {name}, as MXNet does", stacklevel=3)


def _aspect_ratios(least: float | None, most: float) -> tuple[float, float]:
    """Without a lower bound, the upper one is a distance from 1."""
    return (1 - most, 1 + most) if least is None else (least, most)


def _enlarged(image: Any, size: _cropping.Size, interp: int) -> Any:
    """The image, enlarged in proportion if a crop of `size` would not fit."""
    width, height = size_of(image)
    if height < size[1]:
        width, height = size[1] * width // height, size[1]
        image = imresize(image, width, height, interp)
    if width < size[0]:
        image = imresize(image, size[0], size[0] * height // width, interp)
    return image


def _clipped(image: Any) -> Any:
    return nd.clip(as_nd(image), 0, 255)
