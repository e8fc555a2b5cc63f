"""ResNet, with activations after each sum (version 1) or before each convolution (version 2)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from plait._upper.gluon import nn
from plait._upper.gluon.block import HybridBlock
from plait._upper.gluon.model_zoo.vision._common import (
    Classifier,
    chain,
    chosen,
    relu,
    with_weights,
)

__all__ = [
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "ResNetV1",
    "ResNetV2",
    "get_resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
]

_DEPTHS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


def _conv(channels: int, size: int, stride: int = 1, in_channels: int = 0) -> nn.Conv2D:
    return nn.Conv2D(channels, size, stride, size // 2, use_bias=False, in_channels=in_channels)


class _UnitV1(HybridBlock):
    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.body = self._body(channels, stride, in_channels)
        self.downsample = (
            chain(_conv(channels, 1, stride, in_channels), nn.BatchNorm()) if downsample else None
        )

    def _body(self, channels: int, stride: int, in_channels: int) -> nn.HybridSequential:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        body, shortcut = self.body(x), x if self.downsample is None else self.downsample(x)
        # The order of the terms decides that of the graph's inputs, which is then MXNet's.
        total = shortcut + body if isinstance(self, BasicBlockV1) else body + shortcut
        return F.Activation(total, act_type="relu")


class BasicBlockV1(_UnitV1):
    """Two 3x3 convolutions beside a shortcut."""

    def _body(self, channels: int, stride: int, in_channels: int) -> nn.HybridSequential:
        first = _conv(channels, 3, stride, in_channels), nn.BatchNorm(), relu()
        return chain(*first, _conv(channels, 3, 1, channels), nn.BatchNorm())


class BottleneckV1(_UnitV1):
    """A narrow 3x3 convolution between two 1x1 convolutions, beside a shortcut."""

    def _body(self, channels: int, stride: int, in_channels: int) -> nn.HybridSequential:
        narrow = channels // 4
        first = nn.Conv2D(narrow, 1, stride), nn.BatchNorm(), relu()
        second = _conv(narrow, 3, 1, narrow), nn.BatchNorm(), relu()
        return chain(*first, *second, nn.Conv2D(channels, 1), nn.BatchNorm())


class _UnitV2(HybridBlock):
    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        convolutions = self._convolutions(channels, stride, in_channels)
        self._depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)
        self.downsample = _conv(channels, 1, stride, in_channels) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for number in range(1, self._depth + 1):
            x = F.Activation(self._children[f"bn{number}"](x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(x)
            x = self._children[f"conv{number}"](x)
        return x + shortcut


class BasicBlockV2(_UnitV2):
    """`BasicBlockV1`, with normalisation and activation before each convolution."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [_conv(channels, 3, stride, in_channels), _conv(channels, 3, 1, channels)]


class BottleneckV2(_UnitV2):
    """`BottleneckV1`, with normalisation and activation before each convolution."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        return [_conv(narrow, 1), _conv(narrow, 3, stride, narrow), _conv(channels, 1)]


class _ResNet(Classifier):
    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        """Stage `i` has `layers[i]` blocks of `channels[i + 1]`. `thumbnail` suits small images."""
        super().__init__(**kwargs)
        is_v2 = isinstance(self, ResNetV2)
        with self.name_scope():
            self.features = features = chain()
            if is_v2:
                features.add(nn.BatchNorm(scale=False, center=False))
            if thumbnail:
                features.add(_conv(channels[0], 3))
            else:
                features.add(
                    _conv(channels[0], 7, 2), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)
                )
            stages = zip(layers, channels[:-1], channels[1:], strict=True)
            for number, (depth, inputs, width) in enumerate(stages, 1):
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                with stage.name_scope():
                    stride = 1 if number == 1 else 2
                    stage.add(block(width, stride, width != inputs, in_channels=inputs, prefix=""))
                    for _ in range(depth - 1):
                        stage.add(block(width, 1, False, in_channels=width, prefix=""))
                features.add(stage)
            if is_v2:
                features.add(nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten())
            else:
                features.add(nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=channels[-1])


class ResNetV1(_ResNet):
    """Stages of `BasicBlockV1` or `BottleneckV1`."""


class ResNetV2(_ResNet):
    """Stages of `BasicBlockV2` or `BottleneckV2`."""


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Any = None,
    root: str | None = None,
    **kwargs: Any,
) -> Classifier:
    """ResNet of version 1 or 2, with 18, 34, 50, 101 or 152 layers."""
    versions = {
        1: (ResNetV1, BasicBlockV1, BottleneckV1),
        2: (ResNetV2, BasicBlockV2, BottleneckV2),
    }
    build, basic, bottleneck = chosen("version", version, versions)
    depths = chosen("num_layers", num_layers, _DEPTHS)
    block, width = (basic, 64) if num_layers < 50 else (bottleneck, 256)
    network = build(block, depths, (64, width, 2 * width, 4 * width, 8 * width), **kwargs)
    return with_weights(network, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


resnet18_v1 = partial(get_resnet, 1, 18)
resnet34_v1 = partial(get_resnet, 1, 34)
resnet50_v1 = partial(get_resnet, 1, 50)
resnet101_v1 = partial(get_resnet, 1, 101)
resnet152_v1 = partial(get_resnet, 1, 152)
resnet18_v2 = partial(get_resnet, 2, 18)
resnet34_v2 = partial(get_resnet, 2, 34)
resnet50_v2 = partial(get_resnet, 2, 50)
resnet101_v2 = partial(get_resnet, 2, 101)
resnet152_v2 = partial(get_resnet, 2, 152)
