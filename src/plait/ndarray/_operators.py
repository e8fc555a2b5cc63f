"""Operators as the functions of `nd` and the methods of NDArray."""

from plait import _core
from plait.arrays._array import NDArray
from plait.arrays._host import pickled
from plait.autograd import _autograd
from plait.ndarray._indexing import get_item, set_item
from plait.ops.core.declaration import OPERATORS, Operator, in_place, reflected
from plait.ops.dispatch.binding import bind

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "modulo",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "matmul": "matmul",
}


def spelled_in(module: str) -> dict[str, Operator]:
    """The operators of `plait.ndarray`, or of one of its submodules, by their names there."""
    paths = (
        (f"{NDArray.__module__}.{spelling}".rpartition("."), operator)
        for operator in OPERATORS.values()
        for spelling in operator.spellings.split()
    )
    return {name: operator for (owner, _, name), operator in paths if owner == module}


def functions_of(module: str) -> dict[str, _core.Function]:
    """Spellings of one operator are one function, which goes by the first."""
    operators = spelled_in(module)
    first = {operator.name: name for name, operator in reversed(operators.items())}
    bound = {own: _function(OPERATORS[own], module, name) for own, name in first.items()}
    return {name: bound[operator.name] for name, operator in operators.items()}


def add_methods() -> None:
    """Setting `__eq__` here, after the class is made, leaves arrays hashable by identity."""
    methods = {name: each for each in OPERATORS.values() for name in each.methods.split()}
    for stem, name in _ARITHMETIC.items():
        methods[f"__{stem}__"] = OPERATORS[name]
        methods[f"__r{stem}__"] = reflected(OPERATORS[name])
        methods[f"__i{stem}__"] = in_place(OPERATORS[name])
    members = {
        "__getitem__": get_item,
        "__setitem__": set_item,
        "__reduce__": pickled,
        **_autograd.MEMBERS,
        **{
            name: _function(operator, NDArray.__module__, f"NDArray.{name}")
            for name, operator in methods.items()
        },
    }
    for name, member in members.items():
        setattr(NDArray, name, member)


def _function(operator: Operator, module: str, path: str) -> _core.Function:
    function = bind(operator, NDArray)
    function.__module__, function.__qualname__ = module, path
    function.__name__ = path.rpartition(".")[2]
    return function
