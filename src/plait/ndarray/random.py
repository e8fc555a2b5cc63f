"""Random arrays. `plait.random.seed` restarts the sequence."""

from plait import _mxnet
from plait.ndarray._operators import function as _function
from plait.ops import sampling as _sampling

normal = _function(_sampling.normal, __name__)
randint = _function(_sampling.randint, __name__)
uniform = _function(_sampling.uniform, __name__)

__getattr__ = _mxnet.module_getattr(__name__)
