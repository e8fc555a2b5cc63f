"""The operators of `nd` as functions and methods of symbols."""

from collections.abc import Callable
from typing import Any

from plait import ndarray as nd
from plait._upper.symbol._operators import BINARY
from plait._upper.symbol._symbol import Symbol, call, combine
from plait.ndarray._operators import operators_in
from plait.ops.core.declaration import ND, operators_of

Function = Callable[..., Any]

_STEMS = {function: stem for stem, function in BINARY.items()} | {"true_divide": "div"}
_UNDERSCORED = ("zeros", "ones", "full", "eye", "arange", "linspace", "split_v2")


def function_for(kind: str, hint: str, doc: str | None = None) -> Function:
    """A function that adds a node of the operator `kind`, which is named after `hint`."""

    def function(*args: Any, **kwargs: Any) -> Symbol:
        return call(kind, hint.lower(), args, kwargs)

    function.__name__ = function.__qualname__ = hint
    function.__doc__ = doc
    return function


def functions_of(family: str) -> dict[str, Function]:
    """A function for each operator in `nd`, or in its submodule `family`."""
    functions = {}
    for name, operator in operators_in(f"{nd.__name__}.{family}".rstrip(".")).items():
        if name in _STEMS and not family:
            functions[name] = _binary(_STEMS[name], operator.rule.__doc__)
        elif name not in ("empty", "concatenate"):
            kind = f"_{family}_{name}" if family else name
            hint = f"_{name}" if name in _UNDERSCORED else name
            functions[name] = function_for(kind, hint, operator.rule.__doc__)
    return functions


def _binary(stem: str, doc: str | None) -> Function:
    def function(left: Any, right: Any, **kwargs: Any) -> Any:
        if not isinstance(left, Symbol) and not isinstance(right, Symbol):
            return vars(nd)[BINARY[stem]](left, right)
        if isinstance(left, Symbol) and isinstance(right, Symbol) and stem in _BROADCASTING:
            return call(_BROADCASTING[stem], _BROADCASTING[stem], [left, right], kwargs)
        return combine(stem, left, right, **kwargs)

    function.__doc__ = doc
    return function


# `nd.add` broadcasts, and so does `sym.add`, although `+` of two symbols does not.
_BROADCASTING = {
    "plus": "broadcast_add",
    "minus": "broadcast_sub",
    **{stem: f"broadcast_{stem}" for stem in ("mul", "div", "mod")},
}


def hypot(left: Any, right: Any, **kwargs: Any) -> Symbol:
    """The hypotenuse of each pair of elements."""
    return combine("hypot", left, right, **kwargs)


def full(shape: Any, val: float, dtype: Any = None, **kwargs: Any) -> Symbol:
    """An array filled with `val`."""
    return call("_full", "_full", [shape], {"value": val, "dtype": dtype, **kwargs})


def split_v2(
    ary: Symbol, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False, **kwargs: Any
) -> Symbol:
    """Splits an array into equal sections, or at some indices."""
    has_indices = isinstance(indices_or_sections, tuple | list)
    options = {
        "indices": (0, *indices_or_sections) if has_indices else (),
        "sections": 0 if has_indices else indices_or_sections,
        "axis": axis,
        "squeeze_axis": squeeze_axis,
    }
    return call("_split_v2", "_split_v2", [ary], options | kwargs)


def add_methods(functions: dict[str, Function]) -> None:
    """Setting `__eq__` here, after the class is made, leaves symbols hashable by identity."""
    for operator in operators_of(ND):
        for name in operator.methods.split():
            if name in functions and name not in vars(Symbol):
                setattr(Symbol, name, functions[name])
    for name in ("broadcast_to", "broadcast_like", "reshape_like", "flatten", "split_v2"):
        setattr(Symbol, name, functions[name])
    arithmetic = {"add": "plus", "sub": "minus", "truediv": "div", "pow": "power"}
    for method, stem in (arithmetic | {"mul": "mul", "mod": "mod"}).items():
        setattr(Symbol, f"__{method}__", lambda self, other, stem=stem: combine(stem, self, other))
        setattr(Symbol, f"__r{method}__", lambda self, other, stem=stem: combine(stem, other, self))
    comparisons = {"eq": "equal", "ne": "not_equal", "gt": "greater", "lt": "lesser"}
    for method, stem in (comparisons | {"ge": "greater_equal", "le": "lesser_equal"}).items():
        setattr(Symbol, f"__{method}__", lambda self, other, stem=stem: combine(stem, self, other))
