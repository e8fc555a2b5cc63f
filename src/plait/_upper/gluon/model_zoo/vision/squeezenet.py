"""SqueezeNet."""

from functools import partial
from typing import Any

from plait._upper.gluon import nn
from plait._upper.gluon.contrib.nn import HybridConcurrent
from plait._upper.gluon.model_zoo.vision._common import (
    Classifier,
    chain,
    chosen,
    relu,
    with_weights,
)

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels and size, and the widths of the units after each pooling.
_VERSIONS = {
    "1.0": (96, 7, [(16, 16, 32), (32, 48, 48, 64), (64,)]),
    "1.1": (64, 3, [(16, 16), (32, 32), (48, 48, 64, 64)]),
}


def _conv(channels: int, size: int) -> nn.HybridSequential:
    return chain(nn.Conv2D(channels, size, padding=size // 2), relu())


def _fire(width: int) -> nn.HybridSequential:
    squeeze, expand = _conv(width, 1), HybridConcurrent(axis=1, prefix="")
    expand.add(_conv(4 * width, 1), _conv(4 * width, 3))
    return chain(squeeze, expand)


class SqueezeNet(Classifier):
    """SqueezeNet of version "1.0" or "1.1"."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        channels, size, stages = chosen("version", version, _VERSIONS)
        with self.name_scope():
            self.features = chain(nn.Conv2D(channels, size, 2), relu())
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


def _squeezenet(
    version: str, pretrained: bool = False, ctx: Any = None, root: str | None = None, **kwargs: Any
) -> SqueezeNet:
    return with_weights(
        SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root
    )


squeezenet1_0 = partial(_squeezenet, "1.0")
squeezenet1_1 = partial(_squeezenet, "1.1")
