"""The three kinds of block."""

import typing as _typing

from plait._upper.gluon import _nesting
from plait._upper.gluon._block import Block
from plait._upper.gluon._hybrid_block import HybridBlock
from plait._upper.gluon._symbol_block import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock"]


def _flatten(args: _typing.Any, inout_str: str) -> tuple[list[_typing.Any], _typing.Any]:
    """The arrays in nested lists, and the nesting. GluonTS imports it by this name."""
    return _nesting.leaves(args), _nesting.mapped(lambda _: 0, args)
