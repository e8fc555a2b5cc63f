"""Checkpoints that have an array for each gate of some cells."""

from collections.abc import Callable
from typing import Any

from plait._upper._host import as_list
from plait._upper.callback import do_checkpoint
from plait._upper.model import load_checkpoint, save_checkpoint


def _unpacked(cells: Any, arg_params: Any) -> Any:
    for cell in as_list(cells):
        arg_params = cell.unpack_weights(arg_params)
    return arg_params


def save_rnn_checkpoint(
    cells: Any, prefix: str, epoch: int, symbol: Any, arg_params: Any, aux_params: Any
) -> None:
    """`model.save_checkpoint`, with the weights of a cell or a list of them unpacked."""
    save_checkpoint(prefix, epoch, symbol, _unpacked(cells, arg_params), aux_params)


def load_rnn_checkpoint(cells: Any, prefix: str, epoch: int) -> tuple[Any, Any, Any]:
    """`model.load_checkpoint` for such a checkpoint."""
    symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
    for cell in as_list(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(cells: Any, prefix: str, period: int = 1) -> Callable[..., None]:
    """For `epoch_end_callback`: saves such a checkpoint after every `period` epochs."""
    save = do_checkpoint(prefix, period)
    return lambda epoch, symbol, args, states: save(epoch, symbol, _unpacked(cells, args), states)
