"""Changes of colour, for NDArrays of floats whose last axis is RGB.

An amount is a number, or an array of one element so that nothing need wait for a random draw.
"""

from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_nd, like

LUMA = (0.299, 0.587, 0.114)
# The principal components of ImageNet's colours.
EIGENVALUES = np.array([55.46, 4.794, 1.148])
EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)


def as_floats(src: Any) -> Any:
    image = as_nd(src)
    return image if np.dtype(image.dtype).kind == "f" else image.astype("float32")


def beside(image: Any, values: Any) -> Any:
    """The values as an array with the image's device and dtype."""
    return nd.array(values, image.context, image.dtype)


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """`(src - mean) / std` in a new array of floats. Either may be None."""
    image = as_floats(src)
    image = image.copy() if mean is None else image - beside(image, mean)
    return like(src, image if std is None else image / beside(image, std))


def grey(image: Any) -> Any:
    if image.shape[-1] == 1:
        return image
    return nd.sum(image * beside(image, LUMA), axis=-1, keepdims=True)


def with_contrast(image: Any, amount: Any) -> Any:
    return amount * image + (1 - amount) * nd.mean(grey(image), axis=(-3, -2), keepdims=True)


def with_saturation(image: Any, amount: Any) -> Any:
    return amount * image + (1 - amount) * grey(image)


def with_hue(image: Any, turns: Any) -> Any:
    """Turns each pixel around the colour wheel, which keeps its highest and lowest channel."""
    if image.shape[-1] == 1:
        return image
    high = nd.max(image, axis=-1, keepdims=True)
    chroma = high - nd.min(image, axis=-1, keepdims=True)
    red, green, blue = (image[..., i : i + 1] / (chroma + (chroma == 0)) for i in range(3))
    sextant = nd.where(green >= blue, blue - red + 2, red - green + 4)
    sextant = nd.where(red >= nd.maximum(green, blue), green - blue, sextant)
    phase = (sextant + 6 * turns + beside(image, [5, 3, 1])) % 6
    return high - chroma * nd.clip(nd.minimum(phase, 4 - phase), 0, 1)
