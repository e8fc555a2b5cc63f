"""The three kinds of block."""

from plait._upper.gluon._block import Block
from plait._upper.gluon._hybrid_block import HybridBlock
from plait._upper.gluon._symbol_block import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock"]
