"""The nodes of a graph, and walks over them. No walk recurses, so a graph may be of any depth."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from plait._upper.symbol._attributes import is_annotation
from plait._upper.symbol._legacy import WITHOUT_LABEL
from plait._upper.symbol._operators import (
    Operator,
    Options,
    input_names,
    output_names,
    read_options,
    state_count,
)
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError

Entry = tuple["Node", int]
"""One output of a node."""

_INITIALIZERS = {
    "moving_mean": '["zero", {}]',
    "moving_var": '["one", {}]',
    ("LeakyReLU", "gamma"): '["Constant", {"value": 0.25}]',
    ("UpSampling", "weight"): '["bilinear", {}]',
}


class Node:
    """A call of an operator, or a variable if `operator` is None."""

    __slots__ = ("attributes", "inputs", "name", "operator", "options", "outputs", "roles")

    def __init__(self, name: str, attributes: dict[str, str]) -> None:
        self.name, self.attributes = name, attributes
        self.operator: Operator | None = None
        self.options: Options = {}
        self.inputs: tuple[Entry, ...] = ()
        self.roles: tuple[str, ...] = ()  # what the operator calls each input
        self.outputs: tuple[str, ...] = ("",)

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.kind})" if self.operator else f"variable {self.name!r}"

    @property
    def kind(self) -> str:
        return self.operator.name if self.operator else "null"

    @property
    def states(self) -> tuple[Entry, ...]:
        count = state_count(self.operator, self.options) if self.operator else 0
        return self.inputs[len(self.inputs) - count :]

    def arguments(self, values: Sequence[Any]) -> tuple[Sequence[Any], Options]:
        """The positional and keyword arguments of its function, given a value for each input."""
        assert self.operator
        if self.operator.is_variadic or self.roles == self.operator.parameters[: len(values)]:
            return values, self.options
        return (), {**dict(zip(self.roles, values, strict=True)), **self.options}


def make_call(
    operator: Operator,
    name: str,
    attributes: dict[str, str],
    positional: Sequence[Entry],
    named: Mapping[str, Entry],
) -> Node:
    """A node that calls `operator`. Each input that is not given becomes a new variable."""
    node = Node(name, attributes)
    node.operator = operator
    with blaming(node):
        node.options = read_options(operator, attributes)
        node.outputs = output_names(operator, node.options)
        roles = input_names(operator, node.options)
        if roles is None:
            positional, named = [*positional, *named.values()], {}
            roles = tuple(f"arg{at}" for at in range(len(positional) or 1))
        if len(positional) > len(roles) or not named.keys() <= set(roles[len(positional) :]):
            raise ArgumentTypeError(
                f"with these attributes its inputs are {list(roles)}, but it was given "
                f"{len(positional)} by position" + f", and {list(named)}" * bool(named)
            )
    rest = (named.get(role) or _implicit_variable(node, role) for role in roles[len(positional) :])
    node.roles, node.inputs = roles, (*positional, *rest)
    return node


def _implicit_variable(user: Node, role: str) -> Entry:
    attributes = {key: text for key, text in user.attributes.items() if is_annotation(key)}
    if initializer := _INITIALIZERS.get(role) or _INITIALIZERS.get((user.kind, role)):
        attributes.setdefault("__init__", initializer)
    return Node(f"{user.name}_{role}", attributes), 0


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    """Names the node in an error from the block. A file's attributes can be of any type."""
    try:
        yield
    except PlaitError as error:
        raise type(error)(f"{node}: {error}") from None
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise ArgumentError(f"{node}: {type(error).__name__}: {error}") from error


def nodes_of(heads: Sequence[Entry]) -> list[Node]:
    """All that `heads` depend on, each node after its inputs, in MXNet's depth-first order."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Entry]]] = [(None, iter(heads))]
    while stack:
        for source, _ in stack[-1][1]:
            if source not in seen:
                seen.add(source)
                stack.append((source, iter(source.inputs)))
                break
        else:
            if finished := stack.pop()[0]:
                order.append(finished)
    return order


def variables_of(nodes: Sequence[Node]) -> tuple[list[str], list[str]]:
    """The names of the arguments, and of the auxiliary states."""
    states = {source for node in nodes for source, _ in node.states}
    variables = [node for node in nodes if not node.operator]
    return (
        [node.name for node in variables if node not in states],
        [node.name for node in variables if node in states],
    )


def labels_of(heads: Sequence[Entry]) -> set[str]:
    """The variables that are used only as the labels of loss layers."""
    labels: set[str] = set()
    others = {node.name for node, _ in heads if not node.operator}
    for node in nodes_of(heads):
        for role, (source, _) in zip(node.roles, node.inputs, strict=True):
            if not source.operator:
                is_label = role == "label" and node.kind in WITHOUT_LABEL
                (labels if is_label else others).add(source.name)
    return labels - others


def output_name(entry: Entry) -> str:
    node, index = entry
    return f"{node.name}_{node.outputs[index]}" if node.operator else node.name
