"""`mx.rnn`: the recurrent cells that came before Gluon's, for symbols and `BucketingModule`."""

from plait import _mxnet
from plait._upper.rnn._cells import (
    BidirectionalCell,
    DropoutCell,
    GRUCell,
    LSTMCell,
    ResidualCell,
    RNNCell,
    SequentialRNNCell,
    ZoneoutCell,
)
from plait._upper.rnn._checkpoints import (
    do_rnn_checkpoint,
    load_rnn_checkpoint,
    save_rnn_checkpoint,
)
from plait._upper.rnn._sentences import BucketSentenceIter, encode_sentences

__all__ = [
    "BidirectionalCell",
    "BucketSentenceIter",
    "DropoutCell",
    "GRUCell",
    "LSTMCell",
    "RNNCell",
    "ResidualCell",
    "SequentialRNNCell",
    "ZoneoutCell",
    "do_rnn_checkpoint",
    "encode_sentences",
    "load_rnn_checkpoint",
    "save_rnn_checkpoint",
]

__getattr__ = _mxnet.module_getattr(__name__)
