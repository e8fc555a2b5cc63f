"""The Symbol class, and the call that adds a node to a graph."""

import copy
import numbers
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from plait import ndarray as nd
from plait._atomic import write_atomically
from plait._upper.attribute import AttrScope
from plait._upper.name import NameManager
from plait._upper.symbol._attributes import HINTS, as_texts
from plait._upper.symbol._dtypes import infer_dtypes
from plait._upper.symbol._executor import Executor, layouts_of, requests_of
from plait._upper.symbol._graph import Entry, Node, make_call, nodes_of, output_name, variables_of
from plait._upper.symbol._json import read_graph, write_graph
from plait._upper.symbol._operators import REFLECTED, find_operator
from plait._upper.symbol._shapes import Inference
from plait.context import Context, current_context
from plait.engine._errors import ArgumentError, ArgumentTypeError, BoundsError, file_error


class Symbol:
    """Some outputs of a graph of operators. It has no values until it is bound to arrays."""

    __module__ = "plait.symbol"
    __array_ufunc__ = None  # so that `numpy_number * symbol` reaches `__rmul__`

    def __init__(self, heads: Sequence[Entry]) -> None:
        self._heads = tuple(heads)

    if TYPE_CHECKING:  # `_functions.py` adds the operators that are methods

        def __getattr__(self, name: str) -> Any: ...

    def __repr__(self) -> str:
        names = ", ".join(node.name for node, _ in self._heads)
        return f"<Symbol group [{names}]>" if self.name is None else f"<Symbol {self.name}>"

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator["Symbol"]:
        return (Symbol([head]) for head in self._heads)

    def __bool__(self) -> NoReturn:
        raise ArgumentTypeError("a Symbol has no value, so it is neither true nor false")

    def __getitem__(self, index: int | str | slice) -> "Symbol":
        """Chooses among its outputs, by position or by name. This does not index an array."""
        if isinstance(index, slice):
            return Symbol(self._heads[index])
        if isinstance(index, str):
            found = [head for head in self._heads if output_name(head) == index]
            if len(found) != 1:
                raise ArgumentError(f"{len(found)} of the symbol's outputs are named {index!r}")
            return Symbol(found)
        if not isinstance(index, numbers.Integral):
            raise ArgumentTypeError(
                f"an index chooses one of a Symbol's outputs, so it cannot be {index!r}. "
                "Use slice or slice_axis for part of an array"
            )
        if not -len(self) <= index < len(self):
            raise BoundsError(f"the symbol has {len(self)} outputs, so it has no output {index}")
        return Symbol([self._heads[index]])

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_json, (self.tojson(remove_amp_cast=False),)

    def __call__(self, *args: "Symbol", name: str | None = None, **kwargs: "Symbol") -> "Symbol":
        """A copy in which other symbols replace some of the variables."""
        given = {**dict(zip(self.list_inputs(), args, strict=False)), **kwargs}
        if len(given) != len(args) + len(kwargs) or not given.keys() <= set(self.list_inputs()):
            raise ArgumentError(f"give at most one symbol for each of {self.list_inputs()}")
        copies: dict[Entry, Entry] = {}
        for node in nodes_of(self._heads):
            if not node.operator and node.name in given:
                copies[node, 0] = entry_of(given[node.name], node.name)
            elif not node.operator:
                copies[node, 0] = node, 0
            else:
                new = copy.copy(node)
                new.attributes = dict(node.attributes)
                new.inputs = tuple(copies[entry] for entry in node.inputs)
                new.name = name if name and node is self._node else node.name
                copies.update({(node, at): (new, at) for at in range(len(node.outputs))})
        return Symbol([copies[head] for head in self._heads])

    @property
    def _node(self) -> Node | None:
        nodes = {node for node, _ in self._heads}
        return nodes.pop() if len(nodes) == 1 else None

    @property
    def name(self) -> str | None:
        """The name of its node, or None for a group."""
        return node.name if (node := self._node) else None

    def attr(self, key: str) -> str | None:
        return self.list_attr().get(key)

    def list_attr(self) -> dict[str, str]:
        return _attributes_of(node) if (node := self._node) else {}

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has some, by its name."""
        return {n.name: _attributes_of(n) for n in nodes_of(self._heads) if n.attributes}

    def _set_attr(self, **kwargs: str) -> None:
        for node, _ in self._heads:
            node.attributes.update(as_texts(kwargs))

    def list_arguments(self) -> list[str]:
        return variables_of(nodes_of(self._heads))[0]

    def list_auxiliary_states(self) -> list[str]:
        """The variables that operators update themselves, such as moving means."""
        return variables_of(nodes_of(self._heads))[1]

    def list_inputs(self) -> list[str]:
        """Both the arguments and the auxiliary states."""
        return [node.name for node in nodes_of(self._heads) if not node.operator]

    def list_outputs(self) -> list[str]:
        return [output_name(head) for head in self._heads]

    def get_internals(self) -> "Symbol":
        """A group of every variable, and every output of every operator."""
        return Symbol([(n, at) for n in nodes_of(self._heads) for at in range(len(n.outputs))])

    def get_children(self) -> "Symbol | None":
        """A group of the inputs of its nodes, or None for a variable."""
        nodes = dict.fromkeys(node for node, _ in self._heads)
        inputs = [entry for node in nodes for entry in node.inputs]
        return Symbol(inputs) if inputs else None

    def infer_shape(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """The shapes of the arguments, outputs and auxiliary states, given those of some inputs.

        If some do not follow, it warns and returns three None.
        """
        inference = Inference(nodes_of(self._heads), self._given(args, kwargs), {})
        found = self._in_three_lists(inference.shape_of)
        if any(None in shapes for shapes in found):
            unknown = [n for n, s in zip(self.list_arguments(), found[0], strict=True) if s is None]
            warnings.warn(f"infer_shape: the shapes of {unknown} are not known", stacklevel=2)
            return None, None, None
        return found

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """As `infer_shape`, with () for each shape that does not follow."""
        inference = Inference(nodes_of(self._heads), self._given(args, kwargs), {})
        return self._in_three_lists(inference.pattern_of)

    def infer_type(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """The dtypes of the arguments, outputs and auxiliary states. The default is float32."""
        dtypes = infer_dtypes(nodes_of(self._heads), self._given(args, kwargs))
        return self._in_three_lists(lambda entry: dtypes[entry].type)

    infer_type_partial = infer_type

    def _given(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        arguments, states = variables_of(nodes_of(self._heads))
        if len(args) > len(arguments) or not kwargs.keys() <= {*arguments, *states}:
            raise ArgumentError(f"the symbol's inputs are {arguments + states}, not {[*kwargs]}")
        return {**dict(zip(arguments, args, strict=False)), **kwargs}

    def _in_three_lists(self, describe: Callable[[Entry], Any]) -> tuple[Any, Any, Any]:
        nodes = nodes_of(self._heads)
        found = {node.name: describe((node, 0)) for node in nodes if not node.operator}
        arguments, states = ([found[name] for name in names] for names in variables_of(nodes))
        return arguments, [describe(head) for head in self._heads], states

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph in MXNet's format."""
        return write_graph(self._heads, remove_amp_cast)

    def save(self, fname: str | os.PathLike[str], remove_amp_cast: bool = True) -> None:
        text = self.tojson(remove_amp_cast).encode()
        try:
            write_atomically(fname, lambda file: file.write(text))
        except OSError as error:
            raise file_error(error, "Symbol.save", os.fspath(fname)) from None

    def bind(
        self,
        ctx: Context,
        args: Any,
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: Any = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An executor on these arrays, given as lists or by name. All share one memory pool."""
        if group2ctx and any(each != ctx for each in group2ctx.values()):
            raise ArgumentError("bind: group2ctx is not supported: a graph runs on one device")
        return Executor(self._heads, ctx, args, args_grad, grad_req, aux_states)

    def simple_bind(
        self,
        ctx: Context,
        grad_req: Any = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Any = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Executor:
        """An executor on new arrays of zeros, whose shapes follow from those in `kwargs`.

        It takes the auxiliary states and `shared_arg_names` from `shared_exec`, and other arguments
        from `shared_buffer` if they fit. It adds those that it makes to `shared_buffer`.
        """
        if set((stype_dict or {}).values()) - {"default"}:
            raise ArgumentError("simple_bind: Plait has no sparse storage")
        arguments, arrays, grads = self.list_arguments(), {}, {}
        if shared_exec:
            arrays = shared_exec.aux_dict | {
                n: shared_exec.arg_dict[n] for n in shared_arg_names or ()
            }
            grads = {name: shared_exec.grad_dict[name] for name in shared_arg_names or ()}
        buffer = {} if shared_buffer is None else shared_buffer
        for name, (shape, dtype) in layouts_of(self._heads, kwargs, type_dict or {}).items():
            if name not in arrays:
                if name not in buffer or (buffer[name].shape, buffer[name].dtype) != (shape, dtype):
                    buffer[name] = nd.zeros(shape, ctx, dtype)
                arrays[name] = buffer[name]
        for name, request in requests_of(arguments, grad_req).items():
            if request != "null" and grads.get(name) is None:
                grads[name] = nd.zeros_like(arrays[name])
        return self.bind(ctx, arrays, grads, grad_req, arrays, group2ctx)

    def eval(self, ctx: Context | None = None, **kwargs: Any) -> list[nd.NDArray]:
        """The outputs for these arrays."""
        return self.bind(ctx or current_context(), kwargs, aux_states=kwargs).forward()

    def astype(self, dtype: Any, **kwargs: Any) -> "Symbol":
        return call("Cast", "cast", [self], {"dtype": dtype, **kwargs})

    def reshape(self, *shape: Any, **kwargs: Any) -> "Symbol":
        if shape:
            kwargs["shape"] = shape[0] if isinstance(shape[0], tuple | list) else shape
        return call("Reshape", "reshape", [self], kwargs)

    def __neg__(self) -> "Symbol":
        return combine("mul", self, -1.0)

    def __abs__(self) -> "Symbol":
        return call("abs", "abs", [self], {})


def _from_json(text: str) -> Symbol:
    return Symbol(read_graph(text))


def _attributes_of(node: Node) -> dict[str, str]:
    own = node.attributes
    return own | {hint: own[f"__{hint}__"] for hint in HINTS if f"__{hint}__" in own}


def entry_of(symbol: object, what: str) -> Entry:
    if not isinstance(symbol, Symbol):
        raise ArgumentTypeError(f"{what} must be a Symbol, not {type(symbol).__name__}")
    if len(symbol) != 1:
        raise ArgumentError(f"{what} has {len(symbol)} outputs. Choose one with an index")
    return symbol._heads[0]


def call(kind: str, hint: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Symbol:
    """Adds a node. The arguments are those of the function in `nd`, with `name` and `attr`."""
    operator, keywords = find_operator(kind), dict(kwargs)
    name = NameManager.current.get(keywords.pop("name", None), hint)
    annotations = AttrScope.current.get(keywords.pop("attr", None))
    if keywords.pop("out", None) is not None:
        raise ArgumentTypeError(f"{kind}: a Symbol cannot be written to, so there is no out")
    if not operator.is_variadic:
        if (
            len(args) > len(operator.parameters)
            or keywords.keys() & operator.parameters[: len(args)]
        ):
            raise ArgumentTypeError(f"{kind}: give one value for each of {operator.parameters}")
        args, keywords = (), dict(zip(operator.parameters, args, strict=False)) | keywords
    positional = [entry_of(each, f"{kind}: each input") for each in args]
    named, options = {}, {}
    for key, value in keywords.items():
        if isinstance(value, Symbol | nd.NDArray) or (key in operator.inputs and value is not None):
            named[key] = entry_of(value, f"{kind}: {key}")
        elif value is not None or key in ("end", "a_min", "a_max") or (kind, key) in _NONE_MATTERS:
            options[key] = value
    node = make_call(operator, name, as_texts(annotations | options), positional, named)
    return Symbol([(node, at) for at in range(len(node.outputs))])


_NONE_MATTERS = {(kind, "axis") for kind in ("topk", "sort", "argsort", "pick")}
"""Elsewhere None is the default, or stands for it."""


def combine(stem: str, lhs: Any, rhs: Any, **kwargs: Any) -> Symbol:
    """The element-wise operator `stem`, such as "plus", of two symbols or a symbol and a number."""
    if isinstance(lhs, Symbol) and isinstance(rhs, Symbol):
        return call(f"_{stem}", f"_{stem}", [lhs, rhs], kwargs)
    if not isinstance(lhs, Symbol):
        lhs, rhs = rhs, lhs
        stem = f"r{stem}" if stem in REFLECTED else _MIRRORED.get(stem, stem)
    if not isinstance(rhs, numbers.Real):
        raise ArgumentTypeError(f"a Symbol cannot be combined with a {type(rhs).__name__}")
    is_joined = not any(
        word in stem for word in ("equal", "greater", "lesser", "logical", "rpower")
    )
    hint = f"_{stem}scalar" if is_joined else f"_{stem}_scalar"
    scalar = int(rhs) if isinstance(rhs, bool) else rhs
    return call(f"_{stem}_scalar", hint, [lhs], {"scalar": scalar, **kwargs})


_MIRRORED = {
    "greater": "lesser",
    "lesser": "greater",
    "greater_equal": "lesser_equal",
    "lesser_equal": "greater_equal",
}
