"""MXNet's contributed operators, most of them for vision."""

import typing as _typing

from plait import _mxnet
from plait.ndarray import _operators
from plait.ndarray._contributed import adamw_update as adamw_update
from plait.ndarray._contributed import bipartite_matching as bipartite_matching
from plait.ndarray._contributed import mp_adamw_update as mp_adamw_update
from plait.ndarray._contributed import multi_adamw_update as multi_adamw_update
from plait.ndarray._contributed import multi_mp_adamw_update as multi_mp_adamw_update
from plait.ndarray._control import boolean_mask as boolean_mask
from plait.ndarray._control import cond as cond
from plait.ndarray._control import foreach as foreach
from plait.ndarray._control import while_loop as while_loop

globals().update(_operators.functions_of(__name__))

if _typing.TYPE_CHECKING:
    from plait._stubs.contrib import *
else:
    __getattr__ = _mxnet.module_getattr(__name__)
