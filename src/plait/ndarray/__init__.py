"""`plait.nd`: arrays and operators with MXNet's meaning."""

from plait import _mxnet
from plait.engine import waitall as waitall
from plait.ndarray import _operators
from plait.ndarray import random as random
from plait.ndarray._array import NDArray as NDArray
from plait.ndarray._files import load as load
from plait.ndarray._files import load_frombuffer as load_frombuffer
from plait.ndarray._files import save as save
from plait.ndarray._host import array as array
from plait.ndarray._operators import function as _function
from plait.ops import arranging as _arranging
from plait.ops import copies as _copies
from plait.ops import creation as _creation
from plait.ops import elementwise as _elementwise
from plait.ops import indexing as _indexing
from plait.ops import products as _products
from plait.ops import ranking as _ranking
from plait.ops import reduction as _reduction
from plait.ops import reshaping as _reshaping

_operators.add_methods()

arange = _function(_creation.arange)
empty = _function(_creation.empty)
full = _function(_creation.full)
ones = _function(_creation.ones)
ones_like = _function(_creation.ones_like)
zeros = _function(_creation.zeros)
zeros_like = _function(_creation.zeros_like)

add = _function(_elementwise.add)
divide = _function(_elementwise.divide)
modulo = _function(_elementwise.modulo)
multiply = _function(_elementwise.multiply)
power = _function(_elementwise.power)
subtract = _function(_elementwise.subtract)

equal = _function(_elementwise.equal)
greater = _function(_elementwise.greater)
greater_equal = _function(_elementwise.greater_equal)
lesser = _function(_elementwise.lesser)
lesser_equal = _function(_elementwise.lesser_equal)
not_equal = _function(_elementwise.not_equal)

abs = _function(_elementwise.absolute)
exp = _function(_elementwise.exp)
floor = _function(_elementwise.floor)
negative = _function(_elementwise.negative)
tanh = _function(_elementwise.tanh)

cast = _function(_copies.cast)
concat = _function(_arranging.concat)
repeat = _function(_arranging.repeat)
reshape = _function(_reshaping.reshape)
tile = _function(_arranging.tile)
transpose = _function(_arranging.transpose)

dot = _function(_products.dot)
sum = _function(_reduction.sum_)

gather = _function(_indexing.gather)
gather_nd = _function(_indexing.gather_nd)
scatter_nd = _function(_indexing.scatter_nd)
topk = _function(_ranking.topk)

__getattr__ = _mxnet.module_getattr(__name__)
