"""Checkpoints: a graph in `prefix-symbol.json`, and its parameters in `prefix-0001.params`."""

import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from plait import _mxnet
from plait import ndarray as nd
from plait._upper.symbol import Symbol, load
from plait.context import cpu
from plait.engine._errors import FormatError
from plait.ndarray import NDArray

__all__ = ["BatchEndParam", "load_checkpoint", "load_params", "save_checkpoint"]

_Path = str | os.PathLike[str]
_Params = dict[str, NDArray]


class BatchEndParam(NamedTuple):
    """What a callback is given after each batch."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: Any


def save_checkpoint(
    prefix: _Path,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    if symbol is not None:
        symbol.save(f"{prefix}-symbol.json", remove_amp_cast)
    _write_params(f"{prefix}-{epoch:04d}.params", arg_params, aux_params)
    logging.info('Saved checkpoint to "%s-%04d.params"', prefix, epoch)


def load_params(prefix: _Path, epoch: int) -> tuple[_Params, _Params]:
    """The arguments and the auxiliary states, by name."""
    return _read_params(f"{prefix}-{epoch:04d}.params")


def load_checkpoint(prefix: _Path, epoch: int) -> tuple[Symbol, _Params, _Params]:
    """The symbol, its arguments and its auxiliary states, also from Gluon's `export`."""
    return load(f"{prefix}-symbol.json"), *load_params(prefix, epoch)


def _write_params(path: _Path, args: Mapping[str, NDArray], states: Mapping[str, NDArray]) -> None:
    groups = {"arg": args, "aux": states}
    named = {f"{kind}:{name}": each for kind in groups for name, each in groups[kind].items()}
    nd.save(path, {key: each.as_in_context(cpu()) for key, each in named.items()})


def _read_params(path: _Path) -> tuple[_Params, _Params]:
    groups: dict[str, _Params] = {"arg": {}, "aux": {}}
    saved = nd.load(path) or {}
    if not isinstance(saved, dict):
        raise FormatError(f"{path} is no checkpoint: its arrays have no names")
    for key, array in saved.items():
        kind, _, name = key.partition(":")
        if kind not in groups:
            raise FormatError(
                f"{path} is no checkpoint: {key!r} starts with neither 'arg:' nor 'aux:'. "
                "If Gluon's save_parameters wrote it, read it with load_parameters"
            )
        groups[kind][name] = array
    return groups["arg"], groups["aux"]


__getattr__ = _mxnet.module_getattr(__name__)
