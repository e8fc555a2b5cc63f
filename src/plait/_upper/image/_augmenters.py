"""Augmenters: functions of an image that can describe themselves. None changes its input."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_nd, as_numpy, dumps, is_array, like
from plait._upper.image import _colours, _cropping
from plait._upper.image._cropping import Size
from plait._upper.image._resampling import imresize
from plait.engine._errors import ArgumentError

_TO_YIQ = np.array([_colours.LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])


class Augmenter:
    """Subclasses define `__call__`, and pass their settings here for `dumps`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def dumps(self) -> Any:
        """The name and the settings, as JSON."""
        return dumps(self, self._kwargs)

    def __call__(self, src: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class SequentialAug(Augmenter):
    """Applies the augmenters in order."""

    def __init__(self, ts: Sequence[Any]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [each.dumps() for each in self.ts]]

    def __call__(self, src: Any) -> Any:
        for augment in self.ts:
            src = augment(src)
        return src


class RandomOrderAug(SequentialAug):
    """Applies the augmenters in a random order."""

    def __call__(self, src: Any) -> Any:
        random.shuffle(self.ts)
        return super().__call__(src)


class _Sized(Augmenter):
    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size, self.interp = size, interp


class ResizeAug(_Sized):
    """`resize_short`."""

    def __call__(self, src: Any) -> Any:
        return _cropping.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sized):
    """`imresize` to a width and a height."""

    def __call__(self, src: Any) -> Any:
        return imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_Sized):
    """`random_crop`."""

    def __call__(self, src: Any) -> Any:
        return _cropping.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Sized):
    """`center_crop`."""

    def __call__(self, src: Any) -> Any:
        return _cropping.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """`random_size_crop`."""

    def __init__(self, size: Size, area: Any, ratio: tuple[float, float], interp: int = 2) -> None:
        super().__init__(size=size, area=area, ratio=ratio, interp=interp)
        self.size, self.area, self.ratio, self.interp = size, area, ratio, interp

    def __call__(self, src: Any) -> Any:
        return _cropping.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


class _Recolouring(Augmenter):
    """Gives floats, and does not clip them."""

    def __call__(self, src: Any) -> Any:
        return like(src, self._recolour(_colours.as_floats(src)))

    def _recolour(self, image: Any) -> Any:
        raise NotImplementedError


def _around(centre: float, reach: float) -> float:
    return centre + random.uniform(-reach, reach)


class BrightnessJitterAug(_Recolouring):
    """Multiplies by a random factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)
        self.brightness = brightness

    def _recolour(self, image: Any) -> Any:
        return image * _around(1, self.brightness)


class ContrastJitterAug(_Recolouring):
    """Scales the distance from the image's mean grey by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)
        self.contrast = contrast

    def _recolour(self, image: Any) -> Any:
        return _colours.with_contrast(image, _around(1, self.contrast))


class SaturationJitterAug(_Recolouring):
    """Scales each pixel's distance from its grey by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)
        self.saturation = saturation

    def _recolour(self, image: Any) -> Any:
        return _colours.with_saturation(image, _around(1, self.saturation))


class HueJitterAug(_Recolouring):
    """Turns the colours in YIQ space, by up to `hue` half turns."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue

    def _recolour(self, image: Any) -> Any:
        angle = math.pi * _around(0, self.hue)
        cos, sin = math.cos(angle), math.sin(angle)
        turn = _FROM_YIQ @ np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ _TO_YIQ
        return nd.dot(image, _colours.beside(image, turn.T))


class ColorJitterAug(RandomOrderAug):
    """Jitters brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        amounts = {
            BrightnessJitterAug: brightness,
            ContrastJitterAug: contrast,
            SaturationJitterAug: saturation,
        }
        super().__init__([kind(amount) for kind, amount in amounts.items() if amount > 0])


class LightingAug(_Recolouring):
    """Adds normal noise along the principal components of colour, from NumPy's generator."""

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd, self.eigval, self.eigvec = alphastd, as_numpy(eigval), as_numpy(eigvec)

    def _recolour(self, image: Any) -> Any:
        noise = np.random.normal(0, self.alphastd, 3)  # noqa: NPY002
        return image + _colours.beside(image, self.eigvec @ (noise * self.eigval))


class RandomGrayAug(_Recolouring):
    """Makes all three channels grey, with the probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def _recolour(self, image: Any) -> Any:
        if random.random() >= self.p:
            return image
        return nd.dot(image, _colours.beside(image, np.outer([0.21, 0.72, 0.07], [1, 1, 1])))


class ColorNormalizeAug(Augmenter):
    """`color_normalize`."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (x if x is None or is_array(x) else nd.array(x) for x in (mean, std))

    def __call__(self, src: Any) -> Any:
        return _colours.color_normalize(src, self.mean, self.std)


class HorizontalFlipAug(Augmenter):
    """Mirrors left and right, with the probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: Any) -> Any:
        return like(src, nd.flip(as_nd(src), 1)) if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: Any) -> Any:
        return src.astype(self.typ)


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual augmenters, which end with float32 in the height and width of `data_shape`.

    That is channels, height and width. `True` for `mean` or `std` means ImageNet's.
    """
    if rand_resize and not rand_crop:
        raise ArgumentError("rand_resize needs rand_crop")
    size = data_shape[2], data_shape[1]
    crop: Augmenter = (RandomCropAug if rand_crop else CenterCropAug)(size, inter_method)
    if rand_resize:
        crop = RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method)
    mean = [123.68, 116.28, 103.53] if mean is True else mean
    std = [58.395, 57.12, 57.375] if std is True else std
    choices = [
        (resize > 0, ResizeAug(resize, inter_method)),
        (True, crop),
        (rand_mirror, HorizontalFlipAug(0.5)),
        (True, CastAug()),
        (brightness or contrast or saturation, ColorJitterAug(brightness, contrast, saturation)),
        (hue, HueJitterAug(hue)),
        (pca_noise > 0, LightingAug(pca_noise, _colours.EIGENVALUES, _colours.EIGENVECTORS)),
        (rand_gray > 0, RandomGrayAug(rand_gray)),
        (mean is not None or std is not None, ColorNormalizeAug(mean, std)),
    ]
    return [augmenter for is_wanted, augmenter in choices if is_wanted]
