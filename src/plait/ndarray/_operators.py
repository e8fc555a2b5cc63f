"""Operators as the functions of `nd` and the methods of NDArray."""

from plait import _core
from plait.ndarray._array import NDArray
from plait.ndarray._host import pickled
from plait.ndarray._indexing import get_item, set_item
from plait.ops import arranging, copies, elementwise, products, ranking, reduction, reshaping
from plait.ops.binding import bind
from plait.ops.declaration import Operator, in_place, reflected

_ARITHMETIC = {
    "add": elementwise.add,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "truediv": elementwise.divide,
    "floordiv": elementwise.floor_divide,
    "mod": elementwise.modulo,
    "pow": elementwise.power,
    "and": elementwise.bitwise_and,
    "or": elementwise.bitwise_or,
    "xor": elementwise.bitwise_xor,
    "matmul": products.matmul,
}

_METHODS: dict[str, Operator] = {
    **{f"__{name}__": operator for name, operator in _ARITHMETIC.items()},
    **{f"__r{name}__": reflected(operator) for name, operator in _ARITHMETIC.items()},
    **{f"__i{name}__": in_place(operator) for name, operator in _ARITHMETIC.items()},
    "__eq__": elementwise.equal,
    "__ne__": elementwise.not_equal,
    "__gt__": elementwise.greater,
    "__ge__": elementwise.greater_equal,
    "__lt__": elementwise.lesser,
    "__le__": elementwise.lesser_equal,
    "__neg__": elementwise.negative,
    "__pos__": copies.copy,
    "__abs__": elementwise.absolute,
    "__invert__": elementwise.invert,
    "abs": elementwise.absolute,
    "as_in_context": copies.as_in_context,
    "astype": copies.astype,
    "copy": copies.copy,
    "copyto": copies.copyto,
    "dot": products.dot,
    "exp": elementwise.exp,
    "floor": elementwise.floor,
    "repeat": arranging.repeat,
    "reshape": reshaping.reshape_view,
    "sum": reduction.sum_,
    "tanh": elementwise.tanh,
    "tile": arranging.tile,
    "topk": ranking.topk,
    "transpose": arranging.transpose,
}


def function(operator: Operator, module: str = NDArray.__module__) -> _core.Function:
    bound = bind(operator, NDArray)
    bound.__module__ = module
    return bound


def add_methods() -> None:
    """Setting `__eq__` here, after the class is made, leaves arrays hashable by identity."""
    NDArray.__getitem__ = get_item
    NDArray.__setitem__ = set_item
    NDArray.__reduce__ = pickled  # type: ignore[assignment]
    for name, operator in _METHODS.items():
        method = function(operator)
        method.__name__, method.__qualname__ = name, f"NDArray.{name}"
        setattr(NDArray, name, method)
