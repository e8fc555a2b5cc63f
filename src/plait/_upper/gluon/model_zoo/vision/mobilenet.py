"""MobileNet, versions 1 and 2."""

from functools import partial
from typing import Any

from plait._upper.gluon import nn
from plait._upper.gluon.block import HybridBlock
from plait._upper.gluon.model_zoo.vision._common import (
    Classifier,
    chain,
    relu,
    with_weights,
)

__all__ = [
    "MobileNet",
    "MobileNetV2",
    "get_mobilenet",
    "get_mobilenet_v2",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
]

# Each stage's channels, number of units and first stride.
_STAGES_V1 = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
_STAGES_V2 = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]


def _units(stages: list[tuple[int, int, int]], multiplier: float) -> list[tuple[int, int, int]]:
    """Each unit's input channels, output channels and stride."""
    inputs, units = int(32 * multiplier), []
    for width, count, stride in stages:
        for at in range(count):
            units.append((inputs, int(width * multiplier), 1 if at else stride))
            inputs = int(width * multiplier)
    return units


def _conv(channels: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[HybridBlock]:
    return [
        nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False),
        nn.BatchNorm(),
    ]


class _ReLU6(HybridBlock):
    def _alias(self) -> str:
        return "relu6"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, a_min=0, a_max=6, name="relu6")


class _LinearBottleneck(HybridBlock):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int, prefix: str) -> None:
        super().__init__(prefix)
        self.use_shortcut = stride == 1 and inputs == outputs
        wide = inputs * expansion
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(*_conv(wide), _ReLU6(), *_conv(wide, 3, stride, wide), _ReLU6())
            self.out.add(*_conv(outputs))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.out(x) + x if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """Depthwise separable convolutions, with channels scaled by `multiplier`."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(*_conv(int(32 * multiplier), 3, 2), relu())
            for inputs, outputs, stride in _units(_STAGES_V1, multiplier):
                self.features.add(
                    *_conv(inputs, 3, stride, inputs), relu(), *_conv(outputs), relu()
                )
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """Inverted residual units, with channels scaled by `multiplier`."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = nn.HybridSequential(prefix="features_")
            self.output = nn.HybridSequential(prefix="output_")
        with self.features.name_scope():
            self.features.add(*_conv(int(32 * multiplier), 3, 2), _ReLU6())
            for at, unit in enumerate(_units(_STAGES_V2, multiplier)):
                self.features.add(
                    _LinearBottleneck(*unit, 6 if at else 1, f"linearbottleneck{at}_")
                )
            self.features.add(
                *_conv(int(1280 * max(multiplier, 1))), _ReLU6(), nn.GlobalAvgPool2D()
            )
        with self.output.name_scope():
            self.output.add(nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())


def get_mobilenet(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: str | None = None,
    **kwargs: Any,
) -> MobileNet:
    """`MobileNet`, with the weights in the folder `root` if `pretrained` is set."""
    name = f"mobilenet{float(multiplier)}"
    return with_weights(MobileNet(multiplier, **kwargs), name, pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: str | None = None,
    **kwargs: Any,
) -> MobileNetV2:
    """`MobileNetV2`, with the weights in the folder `root` if `pretrained` is set."""
    name = f"mobilenetv2_{float(multiplier)}"
    return with_weights(MobileNetV2(multiplier, **kwargs), name, pretrained, ctx, root)


mobilenet1_0 = partial(get_mobilenet, 1.0)
mobilenet0_75 = partial(get_mobilenet, 0.75)
mobilenet0_5 = partial(get_mobilenet, 0.5)
mobilenet0_25 = partial(get_mobilenet, 0.25)
mobilenet_v2_1_0 = partial(get_mobilenet_v2, 1.0)
mobilenet_v2_0_75 = partial(get_mobilenet_v2, 0.75)
mobilenet_v2_0_5 = partial(get_mobilenet_v2, 0.5)
mobilenet_v2_0_25 = partial(get_mobilenet_v2, 0.25)
