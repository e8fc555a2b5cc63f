"""Deduces the shapes in a graph. Results' shapes come from the operators' own rules."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from plait import autograd
from plait import ndarray as nd
from plait._upper import operator as custom
from plait._upper.symbol._attributes import parse, sizes
from plait._upper.symbol._dtypes import infer_dtypes
from plait._upper.symbol._graph import Entry, Node, blaming
from plait._upper.symbol._parameters import keeps_shape, required_shapes
from plait.context import cpu
from plait.engine._errors import ArgumentError, PlaitError
from plait.ops.core.plans import View
from plait.ops.core.specs import Number, Operand, OptionalNumber, OptionalOperand, Output, Shape

_MOST_STEPS_BACK = 8
"""How many operators may be between a parameter and the layer that decides its shape."""


def has_open_size(node: Node) -> bool:
    """Whether it makes an array with a size of 0, which stands for the batch size."""
    return node.kind in ("_zeros", "_ones", "_full") and 0 in sizes(node.options.get("shape"))


def with_batch(node: Node, batch: int) -> Shape:
    return tuple(size or batch for size in sizes(node.options["shape"]))


class Inference:
    """The layouts that follow from the shapes and dtypes of some variables, given by name."""

    def __init__(
        self, nodes: Sequence[Node], shapes: Mapping[str, Any], dtypes: Mapping[str, Any]
    ) -> None:
        self.layouts: dict[Entry, Output] = {}
        self.batch: int | None = None
        """The size that a 0 in the shape of `zeros` stands for."""
        self._dtypes = infer_dtypes(nodes, dtypes)
        self._patterns: dict[Node, Shape] = {}
        self._namesakes: dict[str, list[Node]] = {}
        variables = [node for node in nodes if not node.operator]
        for node in variables:
            self._namesakes.setdefault(node.name, []).append(node)
            with blaming(node):
                given = shapes.get(node.name)
                declared = parse(node.attributes.get("__shape__", "()"))
                self._patterns[node] = pattern = sizes(declared if given is None else given)
            if (pattern or given is not None) and all(pattern):
                self.layouts[node, 0] = Output(pattern, self._dtypes[node, 0])
        blocked = self._advance([node for node in nodes if node.operator])
        if any(map(has_open_size, blocked)):
            self._find_batch(blocked)

    def shape_of(self, entry: Entry) -> Shape | None:
        return self.layouts[entry].shape if entry in self.layouts else None

    def pattern_of(self, entry: Entry) -> Shape:
        """As much of a shape as is known, with 0 for an unknown size and () for an unknown rank."""
        return self.shape_of(entry) or self._patterns.get(entry[0], ())

    def _advance(self, pending: list[Node]) -> list[Node]:
        """Infers all that it can, and returns the nodes that are left."""
        while True:
            count = len(self.layouts)
            pending = [node for node in pending if not self._infer(node)]
            if not pending or len(self.layouts) == count:
                return pending

    def _find_batch(self, blocked: list[Node]) -> None:
        """The batch size is the only one, among the sizes that meet the open arrays, that fits."""
        met = (self.shape_of(entry) or () for node in blocked for entry in node.inputs)
        fitting = []
        for size in sorted({size for shape in met for size in shape}):
            trial = copy.copy(self)
            trial.layouts, trial.batch = dict(self.layouts), size
            try:
                trial._advance(blocked)
            except PlaitError:
                continue
            fitting.append(trial)
        if len(fitting) == 2 and fitting[0].batch == 1:  # it fits only by being broadcast
            del fitting[0]
        if len(fitting) == 1:
            self.layouts, self.batch = fitting[0].layouts, fitting[0].batch

    def _infer(self, node: Node) -> bool:
        if (node, 0) in self.layouts:
            return True
        with blaming(node):
            if has_open_size(node):
                if self.batch:
                    shape = with_batch(node, self.batch)
                    self.layouts[node, 0] = Output(shape, self._dtypes[node, 0])
                return bool(self.batch)
            if not all(entry in self.layouts for entry in node.inputs):
                self._deduce_inputs(node)
            if not all(entry in self.layouts for entry in node.inputs):
                return False
            results = self._results(node, [self.layouts[entry] for entry in node.inputs])
            if len(results) != len(node.outputs):
                raise ArgumentError(f"it has {len(results)} outputs, not {len(node.outputs)}")
        self.layouts.update({(node, at): each for at, each in enumerate(results)})
        return True

    def _deduce_inputs(self, node: Node) -> None:
        roles = dict(zip(node.roles, node.inputs, strict=True))
        known = {role: self.layouts[e].shape for role, e in roles.items() if e in self.layouts}
        for role, shape in required_shapes(node, known).items():
            if role in roles:
                self._require(roles[role], shape, _MOST_STEPS_BACK)

    def _require(self, entry: Entry, shape: Shape, steps: int) -> None:
        """Works back from the shape that an entry must have to the variables that it comes from."""
        node = entry[0]
        if entry in self.layouts or not steps:
            return
        if not node.operator:
            pattern = self._patterns[node] or shape
            if len(pattern) != len(shape) or any(
                size not in (0, needed) for size, needed in zip(pattern, shape, strict=True)
            ):
                raise ArgumentError(f"{node} has shape {pattern}, but must have shape {shape}")
            for each in self._namesakes[node.name]:
                self.layouts.setdefault((each, 0), Output(shape, self._dtypes[each, 0]))
            return
        unknown = [source for source in dict.fromkeys(node.inputs) if source not in self.layouts]
        if keeps_shape(node):
            for source in unknown:
                self._require(source, shape, (steps - 1) // len(unknown))
        elif node.kind == "Reshape" and unknown:
            pattern = self.pattern_of(unknown[0])
            if pattern.count(0) == 1:
                missing = math.prod(shape) // math.prod(filter(None, pattern))
                self._require(unknown[0], tuple(size or missing for size in pattern), steps - 1)
        elif node.kind == "_rnn_param_concat":  # only each direction's first weight can be open
            left = shape[0] - sum(math.prod(self.shape_of(each) or (0,)) for each in node.inputs)
            for source in unknown:
                self._require(source, (left // len(unknown),), min(steps - 1, 2))
        else:
            return
        if all(source in self.layouts for source in node.inputs):
            self._infer(node)

    def _results(self, node: Node, inputs: list[Output]) -> Sequence[Output]:
        assert node.operator
        if node.kind == "Custom":
            prop = custom._describe(**node.options)
            given = [list(each.shape) for each in inputs[: len(prop.list_arguments())]]
            shapes = enumerate(prop.infer_shape(given)[1])
            return [Output(sizes(shape), self._dtypes[node, at]) for at, shape in shapes]
        if node.kind.endswith(("_scalar", "LRN", "GroupNorm", "RegressionOutput")):
            return inputs[:1]
        if declaration := node.operator.declaration:
            specs = [each.as_spec(cpu(), slot) for slot, each in enumerate(inputs)]
            args, options = node.arguments(specs)
            plan = declaration.rule(*args, **_with_numbers(declaration.rule, options))
            if isinstance(plan, View):
                result = plan.result or plan.base
                return [Output(result.shape, result.dtype)]
            if plan.outputs is not None:
                return list(plan.outputs)
        with autograd.pause():  # no rule states these outputs, so it is run
            args, options = node.arguments(
                [nd.ones(shape, cpu(), dtype) for shape, dtype in inputs]
            )
            results = node.operator.function(*args, **options)
        arrays = results if isinstance(results, list | tuple) else [results]
        return [Output(each.shape, each._dtype) for each in arrays]


def _with_numbers(rule: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """A rule is given a Number in place of each operand's value."""
    operands = _operands_of(rule)
    return {
        key: Number(at, isinstance(value, float), type(value))
        if key in operands and isinstance(value, int | float)
        else value
        for at, (key, value) in enumerate(options.items())
    }


@cache
def _operands_of(rule: Callable[..., Any]) -> set[str]:
    kinds = (Operand, OptionalOperand, OptionalNumber)
    return {name for name, p in inspect.signature(rule).parameters.items() if p.annotation in kinds}
