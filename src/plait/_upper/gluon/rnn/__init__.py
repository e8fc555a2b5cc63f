"""Recurrent networks: layers, which run a whole sequence, and cells, which run one step."""

from plait._upper.gluon.rnn import rnn_cell, rnn_layer
from plait._upper.gluon.rnn.rnn_cell import *
from plait._upper.gluon.rnn.rnn_layer import *

__all__ = []
__all__ += rnn_cell.__all__
__all__ += rnn_layer.__all__
