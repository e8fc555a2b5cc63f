"""Recurrent cells."""

from plait._upper.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from plait._upper.gluon.rnn._cells import DropoutCell, GRUCell, LSTMCell, RNNCell
from plait._upper.gluon.rnn._containers import (
    BidirectionalCell,
    HybridSequentialRNNCell,
    ModifierCell,
    ResidualCell,
    SequentialRNNCell,
    ZoneoutCell,
)

__all__ = [
    "BidirectionalCell",
    "DropoutCell",
    "GRUCell",
    "HybridRecurrentCell",
    "HybridSequentialRNNCell",
    "LSTMCell",
    "ModifierCell",
    "RNNCell",
    "RecurrentCell",
    "ResidualCell",
    "SequentialRNNCell",
    "ZoneoutCell",
]
