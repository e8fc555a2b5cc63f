"""Inception, version 3."""

from functools import partial
from typing import Any

from plait._upper.gluon import nn
from plait._upper.gluon.block import HybridBlock
from plait._upper.gluon.contrib.nn import HybridConcurrent
from plait._upper.gluon.model_zoo.vision._common import Classifier, chain, relu, with_weights

__all__ = ["Inception3", "inception_v3"]


def _conv(
    channels: int, height: int = 1, width: int = 0, stride: int = 1, pad: bool = True
) -> HybridBlock:
    """Unless it has a stride or `pad` is False, it keeps the image's size."""
    kernel = height, width or height
    padding = [size // 2 if pad and stride == 1 else 0 for size in kernel]
    convolution = nn.Conv2D(channels, kernel, stride, padding, use_bias=False)
    return chain(convolution, nn.BatchNorm(epsilon=0.001), relu())


def _branches(*branches: HybridBlock) -> HybridConcurrent:
    joined = HybridConcurrent(axis=1, prefix="")
    joined.add(*branches)
    return joined


def _pooled(channels: int) -> HybridBlock:
    return chain(nn.AvgPool2D(3, 1, 1), _conv(channels))


def _a(pooled: int) -> list[HybridBlock]:
    return [
        chain(_conv(64)),
        chain(_conv(48), _conv(64, 5)),
        chain(_conv(64), _conv(96, 3), _conv(96, 3)),
        _pooled(pooled),
    ]


def _b() -> list[HybridBlock]:
    return [
        chain(_conv(384, 3, stride=2)),
        chain(_conv(64), _conv(96, 3), _conv(96, 3, stride=2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _c(n: int) -> list[HybridBlock]:
    return [
        chain(_conv(192)),
        chain(_conv(n), _conv(n, 1, 7), _conv(192, 7, 1)),
        chain(_conv(n), _conv(n, 7, 1), _conv(n, 1, 7), _conv(n, 7, 1), _conv(192, 1, 7)),
        _pooled(192),
    ]


def _d() -> list[HybridBlock]:
    return [
        chain(_conv(192), _conv(320, 3, stride=2)),
        chain(_conv(192), _conv(192, 1, 7), _conv(192, 7, 1), _conv(192, 3, stride=2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _e() -> list[HybridBlock]:
    def fork() -> HybridBlock:
        return _branches(chain(_conv(384, 1, 3)), chain(_conv(384, 3, 1)))

    return [
        chain(_conv(320)),
        chain(chain(_conv(384)), fork()),
        chain(chain(_conv(448), _conv(384, 3)), fork()),
        _pooled(192),
    ]


class Inception3(Classifier):
    """Inception for images of 299x299."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        units: dict[str, Any] = {
            **{f"A{at}_": partial(_a, n) for at, n in enumerate((32, 64, 64), 1)},
            "B_": _b,
            **{f"C{at}_": partial(_c, n) for at, n in enumerate((128, 160, 160, 192), 1)},
            "D_": _d,
            "E1_": _e,
            "E2_": _e,
        }
        with self.name_scope():
            self.features = chain(_conv(32, 3, stride=2), _conv(32, 3, pad=False), _conv(64, 3))
            self.features.add(
                nn.MaxPool2D(3, 2), _conv(80), _conv(192, 3, pad=False), nn.MaxPool2D(3, 2)
            )
            for prefix, branches in units.items():
                unit = HybridConcurrent(axis=1, prefix=prefix)
                with unit.name_scope():
                    unit.add(*branches())
                self.features.add(unit)
            self.features.add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def inception_v3(
    pretrained: bool = False, ctx: Any = None, root: str | None = None, **kwargs: Any
) -> Inception3:
    """`Inception3`, with the weights in the folder `root` if `pretrained` is set."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
