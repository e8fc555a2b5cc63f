"""DenseNet."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from plait._upper.gluon import nn
from plait._upper.gluon.block import HybridBlock
from plait._upper.gluon.contrib.nn import HybridConcurrent, Identity
from plait._upper.gluon.model_zoo.vision._common import (
    Classifier,
    chain,
    relu,
    with_weights,
)

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201"]

_SIZES = {
    121: (64, 32, (6, 12, 24, 16)),
    161: (96, 48, (6, 12, 36, 24)),
    169: (64, 32, (6, 12, 32, 32)),
    201: (64, 32, (6, 12, 48, 32)),
}


def _conv(channels: int, size: int) -> list[HybridBlock]:
    return [nn.BatchNorm(), relu(), nn.Conv2D(channels, size, padding=size // 2, use_bias=False)]


def _unit(growth: int, bottleneck: int, dropout: float) -> HybridConcurrent:
    grown = chain(*_conv(bottleneck * growth, 1), *_conv(growth, 3))
    if dropout:
        grown.add(nn.Dropout(dropout))
    unit = HybridConcurrent(axis=1, prefix="")
    unit.add(Identity(), grown)
    return unit


class DenseNet(Classifier):
    """Stages of `block_config[i]` units, each of which appends `growth_rate` channels."""

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        width = num_init_features
        with self.name_scope():
            stem = nn.Conv2D(width, 7, 2, 3, use_bias=False)
            self.features = chain(stem, nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1))
            for number, depth in enumerate(block_config, 1):
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                with stage.name_scope():
                    stage.add(*(_unit(growth_rate, bn_size, dropout) for _ in range(depth)))
                self.features.add(stage)
                if number < len(block_config):
                    width = (width + depth * growth_rate) // 2
                    self.features.add(chain(*_conv(width, 1), nn.AvgPool2D()))
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


def _densenet(
    depth: int, pretrained: bool = False, ctx: Any = None, root: str | None = None, **kwargs: Any
) -> DenseNet:
    return with_weights(
        DenseNet(*_SIZES[depth], **kwargs), f"densenet{depth}", pretrained, ctx, root
    )


densenet121 = partial(_densenet, 121)
densenet161 = partial(_densenet, 161)
densenet169 = partial(_densenet, 169)
densenet201 = partial(_densenet, 201)
