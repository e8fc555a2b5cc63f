"""Parameters, which hold a block's arrays on each device, and dictionaries of them."""

from plait import ndarray as nd
from plait._upper import symbol
from plait._upper.gluon._parameter import Constant, DeferredInitializationError, Parameter
from plait._upper.gluon._parameter_dict import ParameterDict

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "ParameterDict", "tensor_types"]

tensor_types = (symbol.Symbol, nd.NDArray)
