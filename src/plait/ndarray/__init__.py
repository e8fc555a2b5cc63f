"""`plait.nd`: arrays and operators with MXNet's meaning."""

import typing as _typing

from plait import _mxnet
from plait.arrays._array import NDArray as NDArray
from plait.arrays._exporting import to_dlpack_for_read as to_dlpack_for_read
from plait.arrays._exporting import to_dlpack_for_write as to_dlpack_for_write
from plait.arrays._host import array as array
from plait.arrays._host import from_numpy as from_numpy
from plait.arrays._importing import from_dlpack as from_dlpack
from plait.engine import waitall as waitall
from plait.ndarray import _operators
from plait.ndarray import contrib as contrib
from plait.ndarray import image as image
from plait.ndarray import linalg as linalg
from plait.ndarray import random as random
from plait.ndarray._composite import LRN as LRN
from plait.ndarray._composite import Crop as Crop
from plait.ndarray._composite import GroupNorm as GroupNorm
from plait.ndarray._composite import LinearRegressionOutput as LinearRegressionOutput
from plait.ndarray._composite import LogisticRegressionOutput as LogisticRegressionOutput
from plait.ndarray._composite import MAERegressionOutput as MAERegressionOutput
from plait.ndarray._composite import amp_cast as amp_cast
from plait.ndarray._composite import amp_multicast as amp_multicast
from plait.ndarray._composite import multi_sum_sq as multi_sum_sq
from plait.serialization._files import load as load
from plait.serialization._files import load_frombuffer as load_frombuffer
from plait.serialization._files import save as save

_operators.add_methods()
globals().update(_operators.functions_of(__name__))

if _typing.TYPE_CHECKING:
    from plait._stubs.nd import *
else:
    __getattr__ = _mxnet.module_getattr(__name__)
