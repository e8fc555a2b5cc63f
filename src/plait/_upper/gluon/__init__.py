"""Gluon: networks as trees of blocks that own their parameters."""

import importlib as _importlib
import typing as _typing

from plait import _mxnet
from plait._upper.gluon import block, loss, nn, parameter, utils
from plait._upper.gluon.block import Block, HybridBlock, SymbolBlock
from plait._upper.gluon.parameter import (
    Constant,
    DeferredInitializationError,
    Parameter,
    ParameterDict,
    tensor_types,
)

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "SymbolBlock",
    "Trainer",
    "block",
    "contrib",
    "data",
    "loss",
    "model_zoo",
    "nn",
    "parameter",
    "rnn",
    "tensor_types",
    "trainer",
    "utils",
]


def __getattr__(name: str) -> _typing.Any:
    """The parts that a script may not need are imported on first use."""
    if name == "Trainer":
        return _importlib.import_module(f"{__name__}.trainer").Trainer
    if name in ("contrib", "data", "model_zoo", "rnn", "trainer"):
        return _importlib.import_module(f"{__name__}.{name}")
    return _mxnet.module_getattr(__name__)(name)
