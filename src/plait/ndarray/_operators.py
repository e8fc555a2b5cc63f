"""Operators as the functions of `nd` and the methods of NDArray."""

from plait import _core
from plait.arrays._array import NDArray
from plait.arrays._host import pickled
from plait.autograd import _autograd
from plait.ndarray._indexing import get_item, set_item
from plait.ops.core.declaration import ND, OPERATORS, Operator, methods_of, operators_of
from plait.ops.dispatch.binding import bind


def operators_in(module: str) -> dict[str, Operator]:
    """The operators of `plait.ndarray`, or of one of its submodules, by their names there."""
    paths = (
        (f"{NDArray.__module__}.{spelling}".rpartition("."), operator)
        for operator in operators_of(ND)
        for spelling in operator.spellings.split()
    )
    return {name: operator for (owner, _, name), operator in paths if owner == module}


def functions_of(module: str) -> dict[str, _core.Function]:
    """All spellings of an operator share one function, which is named after the first."""
    operators = operators_in(module)
    first = {operator.name: name for name, operator in reversed(operators.items())}
    bound = {key: _make_function(OPERATORS[key], module, name) for key, name in first.items()}
    return {name: bound[operator.name] for name, operator in operators.items()}


def add_methods() -> None:
    """Setting `__eq__` here, after the class is made, leaves arrays hashable by identity."""
    members = {
        "__getitem__": get_item,
        "__setitem__": set_item,
        "__reduce__": pickled,
        **_autograd.MEMBERS,
        **{
            name: _make_function(operator, NDArray.__module__, f"NDArray.{name}")
            for name, operator in methods_of(ND).items()
        },
    }
    for name, member in members.items():
        setattr(NDArray, name, member)


def _make_function(operator: Operator, module: str, path: str) -> _core.Function:
    function = bind(operator, NDArray)
    function.__module__, function.__qualname__ = module, path
    function.__name__ = path.rpartition(".")[2]
    return function
