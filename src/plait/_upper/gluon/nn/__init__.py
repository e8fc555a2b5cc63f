"""Gluon's layers."""

from plait._upper.gluon.block import Block, HybridBlock, SymbolBlock
from plait._upper.gluon.nn import activations, basic_layers, conv_layers
from plait._upper.gluon.nn.activations import *
from plait._upper.gluon.nn.basic_layers import *
from plait._upper.gluon.nn.conv_layers import *

__all__ = ["Block", "HybridBlock", "SymbolBlock"]
__all__ += activations.__all__
__all__ += basic_layers.__all__
__all__ += conv_layers.__all__
