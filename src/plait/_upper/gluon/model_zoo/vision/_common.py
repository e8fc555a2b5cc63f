"""What the networks share."""

from typing import Any, TypeVar

from plait._upper.gluon import nn
from plait._upper.gluon.block import Block, HybridBlock
from plait._upper.gluon.model_zoo.model_store import get_model_file
from plait.engine._errors import ArgumentError

_T = TypeVar("_T")
_B = TypeVar("_B", bound=Block)


class Classifier(HybridBlock):
    """A network in two parts, so that `output` can be replaced to learn other classes."""

    features: Any
    output: Any

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(*blocks: Block) -> nn.HybridSequential:
    """The blocks in sequence, with no prefix of its own."""
    sequence = nn.HybridSequential(prefix="")
    sequence.add(*blocks)
    return sequence


def relu() -> nn.Activation:
    return nn.Activation("relu")


def chosen(what: str, key: Any, table: dict[Any, _T]) -> _T:
    if key not in table:
        raise ArgumentError(f"{what} must be one of {', '.join(map(str, table))}, not {key!r}")
    return table[key]


def with_weights(network: _B, name: str, pretrained: bool, ctx: Any, root: str | None) -> _B:
    if pretrained:
        network.load_parameters(get_model_file(name, root), ctx)
    return network
