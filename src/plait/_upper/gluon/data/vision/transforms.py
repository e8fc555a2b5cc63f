"""Blocks that transform an image, whose axes are height, width and channel until `ToTensor`.

A size is a width and a height, or one number for both. As in MXNet, flips and colours draw from
`mx.random`, crops and `RandomApply` from Python's `random`, and rotations from NumPy.
"""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper import image
from plait._upper._host import as_nd, is_array, like
from plait._upper.gluon.block import Block, HybridBlock
from plait._upper.gluon.nn import Sequential
from plait._upper.image import _colours
from plait._upper.image._resampling import size_of
from plait.engine._errors import ArgumentError

__all__ = [
    "Cast",
    "CenterCrop",
    "Compose",
    "CropResize",
    "Normalize",
    "RandomApply",
    "RandomBrightness",
    "RandomColorJitter",
    "RandomContrast",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomHue",
    "RandomLighting",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSaturation",
    "Resize",
    "Rotate",
    "ToTensor",
]


def _pair(size: Any) -> Any:
    return (size, size) if np.isscalar(size) else size


class Compose(Sequential):
    """Applies the transforms in order."""

    def __init__(self, transforms: Sequence[Block]) -> None:
        super().__init__()
        self.add(*transforms)


class RandomApply(Block):
    """Applies a transform, or a list of them, with the probability `p`."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms = Compose(transforms) if isinstance(transforms, list) else transforms
        self.p = p

    def forward(self, x: Any) -> Any:
        return self.transforms(x) if random.random() <= self.p else x


class _Operator(HybridBlock):
    """One operator of `nd`, for a symbol or for either kind of array."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return like(x, self._apply(nd, as_nd(x))) if is_array(x) else self._apply(F, x)

    def _apply(self, F: Any, x: Any) -> Any:
        raise NotImplementedError


class Cast(_Operator):
    """Converts to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def _apply(self, F: Any, x: Any) -> Any:
        return F.cast(x, self._dtype)


class ToTensor(_Operator):
    """Puts the channels first, and divides by 255 in float32."""

    def __init__(self) -> None:
        super().__init__()

    def _apply(self, F: Any, x: Any) -> Any:
        return F.image.to_tensor(x)


class Normalize(_Operator):
    """`(x - mean) / std` after `ToTensor`, with one number or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__()
        self._mean, self._std = mean, std

    def _apply(self, F: Any, x: Any) -> Any:
        return F.image.normalize(x, self._mean, self._std)


class Resize(Block):
    """`image.imresize`. With `keep_ratio`, one number is the size of the shorter side."""

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._keep_ratio, self._interpolation = size, keep_ratio, interpolation

    def forward(self, x: Any) -> Any:
        width, height = _pair(self._size)
        if self._keep_ratio and np.isscalar(self._size):
            return image.resize_short(x, width, self._interpolation)
        return image.imresize(x, width, height, self._interpolation)


class CropResize(Block):
    """`image.fixed_crop`."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Any = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__()
        self._args = x, y, width, height, _pair(size), 1 if interpolation is None else interpolation

    def forward(self, x: Any) -> Any:
        return image.fixed_crop(x, *self._args)


class CenterCrop(Block):
    """`image.center_crop`."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._args = _pair(size), interpolation

    def forward(self, x: Any) -> Any:
        return image.center_crop(x, *self._args)[0]


class RandomResizedCrop(Block):
    """`image.random_size_crop`, where `scale` bounds the share of the area."""

    def __init__(
        self,
        size: Any,
        scale: Any = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._args = _pair(size), scale, ratio, interpolation

    def forward(self, x: Any) -> Any:
        return image.random_size_crop(x, *self._args)[0]


class Rotate(Block):
    """`image.imrotate`, after `ToTensor`."""

    def __init__(
        self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    def forward(self, x: Any) -> Any:
        return image.imrotate(x, *self._args)


class RandomRotation(Block):
    """`image.random_rotate` after `ToTensor`, with the probability `rotate_with_proba`."""

    def __init__(
        self,
        angle_limits: tuple[float, float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        if angle_limits[0] >= angle_limits[1]:
            raise ArgumentError(f"angle_limits must increase, and are {angle_limits}")
        if not 0 <= rotate_with_proba <= 1:
            raise ArgumentError(f"rotate_with_proba must be from 0 to 1, not {rotate_with_proba}")
        self._args, self._p = (angle_limits, zoom_in, zoom_out), rotate_with_proba

    def forward(self, x: Any) -> Any:
        is_rotated = np.random.random() <= self._p  # noqa: NPY002
        return image.random_rotate(x, *self._args) if is_rotated else x


class _RandomFlip(Block):
    _axis: int

    def __init__(self) -> None:
        super().__init__()

    def forward(self, x: Any) -> Any:
        size_of(pixels := as_nd(x))
        is_flipped = nd.random.uniform(ctx=pixels.context) < 0.5
        return like(x, nd.where(is_flipped.reshape(1, 1, 1), nd.flip(pixels, self._axis), pixels))


class RandomFlipLeftRight(_RandomFlip):
    """Mirrors left and right, half of the time."""

    _axis = -2


class RandomFlipTopBottom(_RandomFlip):
    """Mirrors top and bottom, half of the time."""

    _axis = -3


class _Recolouring(Block):
    """Keeps the dtype, so uint8 is clipped."""

    def __init__(self, amount: float) -> None:
        super().__init__()
        self._amount = amount

    def forward(self, x: Any) -> Any:
        size_of(x)
        result = self._recolour(_colours.as_floats(x))
        if x.dtype == np.uint8:
            result = nd.clip(result, 0, 255)
        return like(x, result.astype(x.dtype, copy=False))

    def _recolour(self, pixels: Any) -> Any:
        raise NotImplementedError

    def _factor(self, pixels: Any) -> Any:
        limits = max(0, 1 - self._amount), 1 + self._amount
        return nd.random.uniform(*limits, 1, pixels.dtype, pixels.context)


class RandomBrightness(_Recolouring):
    """Multiplies by a random factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness)

    def _recolour(self, pixels: Any) -> Any:
        return pixels * self._factor(pixels)


class RandomContrast(_Recolouring):
    """Scales the distance from the image's mean grey by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast)

    def _recolour(self, pixels: Any) -> Any:
        return _colours.with_contrast(pixels, self._factor(pixels))


class RandomSaturation(_Recolouring):
    """Scales each pixel's distance from its grey by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation)

    def _recolour(self, pixels: Any) -> Any:
        return _colours.with_saturation(pixels, self._factor(pixels))


class RandomHue(_Recolouring):
    """Turns the colour wheel by up to `hue` turns, either way."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue)

    def _recolour(self, pixels: Any) -> Any:
        return _colours.with_hue(pixels, self._factor(pixels))


class RandomLighting(_Recolouring):
    """Adds normal noise of deviation `alpha` along the principal components of ImageNet."""

    def __init__(self, alpha: float) -> None:
        super().__init__(alpha)

    def _recolour(self, pixels: Any) -> Any:
        if pixels.shape[-1] == 1:
            return pixels
        noise = nd.random.normal(0, self._amount, 3, pixels.dtype, pixels.context)
        components = _colours.beside(pixels, _colours.EIGENVECTORS * _colours.EIGENVALUES)
        return pixels + nd.dot(components, noise)


class RandomColorJitter(Block):
    """Jitters each of these that is above 0, in an order from Python's `random`."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        amounts = {
            RandomBrightness: brightness,
            RandomContrast: contrast,
            RandomSaturation: saturation,
            RandomHue: hue,
        }
        self._jitters = Compose([kind(amount) for kind, amount in amounts.items() if amount > 0])

    def forward(self, x: Any) -> Any:
        for index in random.sample(range(len(self._jitters)), len(self._jitters)):
            x = self._jitters[index](x)
        return x
