"""`mx.image`: reads and augments images, whose axes are height, width and channel."""

from plait._mxnet import module_getattr as _module_getattr
from plait._upper.image._augmenters import (
    Augmenter,
    BrightnessJitterAug,
    CastAug,
    CenterCropAug,
    ColorJitterAug,
    ColorNormalizeAug,
    ContrastJitterAug,
    CreateAugmenter,
    ForceResizeAug,
    HorizontalFlipAug,
    HueJitterAug,
    LightingAug,
    RandomCropAug,
    RandomGrayAug,
    RandomOrderAug,
    RandomSizedCropAug,
    ResizeAug,
    SaturationJitterAug,
    SequentialAug,
)
from plait._upper.image._colours import color_normalize
from plait._upper.image._cropping import (
    center_crop,
    copyMakeBorder,
    fixed_crop,
    random_crop,
    random_size_crop,
    resize_short,
    scale_down,
)
from plait._upper.image._decoding import imdecode, imread
from plait._upper.image._iterator import ImageIter
from plait._upper.image._resampling import choose_interpolation as _choose_interpolation
from plait._upper.image._resampling import imresize, imrotate, random_rotate

__all__ = [
    "Augmenter",
    "BrightnessJitterAug",
    "CastAug",
    "CenterCropAug",
    "ColorJitterAug",
    "ColorNormalizeAug",
    "ContrastJitterAug",
    "CreateAugmenter",
    "ForceResizeAug",
    "HorizontalFlipAug",
    "HueJitterAug",
    "ImageIter",
    "LightingAug",
    "RandomCropAug",
    "RandomGrayAug",
    "RandomOrderAug",
    "RandomSizedCropAug",
    "ResizeAug",
    "SaturationJitterAug",
    "SequentialAug",
    "center_crop",
    "color_normalize",
    "copyMakeBorder",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "imrotate",
    "random_crop",
    "random_rotate",
    "random_size_crop",
    "resize_short",
    "scale_down",
]

_get_interp_method = _choose_interpolation  # GluonCV imports it by this name

__getattr__ = _module_getattr(__name__)
