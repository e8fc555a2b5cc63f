"""Runs a graph on arrays.

The nodes are cut into segments, and each segment is an operator whose rule is a Composition. So
the dispatcher captures its calls for each layout and mode, and replays them without Python.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from plait import _core
from plait._upper._host import as_list
from plait._upper.symbol._folding import Chain, find_chains
from plait._upper.symbol._graph import Entry, Node, blaming, labels_of, nodes_of
from plait._upper.symbol._legacy import WITHOUT_LABEL
from plait._upper.symbol._shapes import Inference, has_open_size, with_batch
from plait.engine._context import current_context
from plait.engine._errors import ArgumentError, PlaitError
from plait.ndarray import NDArray
from plait.ops.core.declaration import Operator
from plait.ops.core.plans import Composition
from plait.ops.dispatch.binding import bind

# What one capture holds, from `ops/dispatch/native/capture.h` and `capture.cpp`. Its values are
# all the arguments and results of its calls, and the items in those.
_MOST_CALLS, _MOST_ARGUMENTS, _MOST_VALUES = 64, 64, 256

Values = dict[int, NDArray]
_Runner = Callable[[Sequence[NDArray]], list[NDArray]]


class _Step(NamedTuple):
    run: Callable[..., Any]
    """It takes an array for each input, and returns an array or a sequence of them."""
    inputs: Sequence[int]
    outputs: Sequence[int]
    node: Node | None = None
    drops: Sequence[int] = ()
    """The values that no later step needs."""


class Program:
    """A graph as a function from an array for each of `names` to the list of its outputs."""

    def __init__(self, heads: Sequence[Entry], names: Sequence[str]) -> None:
        self._heads, self._names, self._nodes = heads, names, nodes_of(heads)
        missing = {node.name for node in self._nodes if not node.operator} - set(names)
        if missing and (needed := missing - labels_of(heads)):
            raise ArgumentError(f"the graph also needs the inputs {sorted(needed)}")
        self._creates = any(node.operator and not node.inputs for node in self._nodes)
        self._open = next(filter(has_open_size, self._nodes), None)
        self._for_batch = lru_cache(16)(self._build)
        self._batch_for = lru_cache(64)(self._find_batch)

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        if len(inputs) != len(self._names):
            raise ArgumentError(f"the graph has {len(self._names)} inputs, not {len(inputs)}")
        batch = self._batch_for(*((a.shape, a._dtype) for a in inputs)) if self._open else 0
        is_inference = not (_core.is_training() or _core.is_recording())
        run = self._for_batch(batch, is_inference)
        if self._creates:
            with inputs[0].context if inputs else current_context():
                return run(inputs)
        return run(inputs)

    def _find_batch(self, *layouts: Any) -> int:
        shapes, dtypes = (
            {name: layout[at] for name, layout in zip(self._names, layouts, strict=True)}
            for at in (0, 1)
        )
        if not (batch := Inference(self._nodes, shapes, dtypes).batch):
            raise ArgumentError(
                f"{self._open}: the 0 in its shape stands for the batch size, but no single size "
                f"fits inputs of the shapes {shapes}"
            )
        return batch

    def _build(self, batch: int, is_inference: bool) -> _Runner:
        places = {name: slot for slot, name in enumerate(self._names)}
        slots = {(n, 0): places[n.name] for n in self._nodes if not n.operator and n.name in places}
        steps, count = [], len(self._names)
        for node in self._nodes:
            if node.operator:
                inputs = [slots[entry] for entry in node.inputs if entry in slots]
                outputs = range(count, count := count + len(node.outputs))
                slots.update({(node, at): slot for at, slot in enumerate(outputs)})
                steps.append(_Step(_function_of(node, len(inputs), batch), inputs, outputs, node))
        if is_inference:
            steps = _with_chains(steps, find_chains(self._nodes, self._heads), slots)
        results = [slots[entry] for entry in self._heads]
        return _runner(_in_segments(steps, results), len(self._names), results)


def _runner(steps: Sequence[_Step], input_count: int, results: Sequence[int]) -> _Runner:
    match steps:
        case [_Step(run, used, outputs, None)] if outputs == results:  # a small graph's one segment
            return lambda inputs: as_list(run(*[inputs[slot] for slot in used]))
    compute = _computing(steps, range(input_count), results)
    return lambda inputs: compute(None, *inputs)


def _with_chains(
    steps: Sequence[_Step], chains: Sequence[Chain], slots: dict[Entry, int]
) -> list[_Step]:
    """Each chain becomes one step, in the place of its last node."""
    by_node = {step.node: step for step in steps}
    for chain in chains:
        *others, last = chain.nodes
        parts = [*map(by_node.pop, others), by_node[last]]
        inputs, outputs = [slots[entry] for entry in chain.inputs], parts[-1].outputs
        separately = _computing(parts, inputs, outputs)
        by_node[last] = _Step(chain.function(separately), inputs, outputs)
    return [*by_node.values()]


def _function_of(node: Node, count: int, batch: int) -> Callable[..., Any]:
    assert node.operator
    function, options = node.operator.function, node.options
    if count < len(node.inputs):
        return lambda data: WITHOUT_LABEL[node.kind](data, **options)
    if has_open_size(node):
        return lambda: function(**{**options, "shape": with_batch(node, batch)})

    is_synced = node.attributes.get("ndev", "1") != "1" and not options.get("use_global_stats")

    def call(*arrays: NDArray) -> Any:
        if is_synced and node.kind == "_contrib_SyncBatchNorm" and _core.is_training():
            raise ArgumentError("devices cannot share their statistics, so train with ndev=1")
        args, keywords = node.arguments(arrays)
        return function(*args, **keywords)

    return call


def _run(steps: Sequence[_Step], values: Values) -> None:
    for run, inputs, outputs, node, drops in steps:
        try:
            result = run(*[values[slot] for slot in inputs])
        except PlaitError:
            if node is None:
                raise
            with blaming(node):
                raise
        values.update(
            zip(outputs, [result] if isinstance(result, NDArray) else result, strict=True)
        )
        del result
        for slot in drops:
            del values[slot]


def _with_drops(steps: Sequence[_Step], kept: Sequence[int]) -> list[_Step]:
    needed, result = set(kept), []
    for step in reversed(steps):
        drops = {*step.inputs, *step.outputs} - needed
        needed |= drops
        result.append(step._replace(drops=tuple(drops)))
    return result[::-1]


def _in_segments(steps: Sequence[_Step], results: Sequence[int]) -> list[_Step]:
    """Joins runs of steps. An operator that is written in Python stays a step of its own."""
    groups: list[list[_Step]] = []
    values = arguments = 0
    for step in steps:
        size = _captured_values(step)
        values, arguments = values + size, arguments + len(step.inputs)
        is_full = values >= _MOST_VALUES or arguments > _MOST_ARGUMENTS
        if not groups or is_full or len(groups[-1]) == _MOST_CALLS:
            groups.append([])
            values, arguments = size, len(step.inputs)
        groups[-1].append(step)
    needed, joined = set(results), []
    for group in reversed(groups):
        joined.append(_join(group, needed) if len(group) > 1 else group[0])
        needed.update(joined[-1].inputs)
    return joined[::-1]


def _captured_values(step: _Step) -> int:
    """At least as many as the step adds to a capture, counting its outputs as the capture's too."""
    node = step.node
    if node is None:  # a chain
        return len(step.inputs) + 3
    assert node.operator
    is_native = node.operator.declaration or node.kind.endswith("_scalar")
    if not is_native or len(step.inputs) < len(node.inputs):
        return _MOST_VALUES
    options = sum(1 + len(v) if isinstance(v, tuple) else 1 for v in node.options.values())
    return len(step.inputs) + options + 2 * len(step.outputs) + 1


def _computing(
    steps: Sequence[_Step], inputs: Sequence[int], outputs: Sequence[int]
) -> Callable[..., Any]:
    """The `compute` of a Composition that runs the steps."""
    steps = _with_drops(steps, outputs)

    def compute(F: Any, *arrays: NDArray) -> list[NDArray]:
        values = dict(zip(inputs, arrays, strict=True))
        _run(steps, values)
        return [values[slot] for slot in outputs]

    return compute


def _join(steps: Sequence[_Step], needed: set[int]) -> _Step:
    made = [slot for step in steps for slot in step.outputs]
    inputs = sorted({slot for step in steps for slot in step.inputs}.difference(made))
    outputs = [slot for slot in made if slot in needed]
    compute = _computing(steps, inputs, outputs)

    def rule(*arrays: Any) -> Composition:
        return Composition(arrays, None, compute)

    samples: Any = None
    return _Step(
        bind(Operator("graph", rule, samples, "", takes_out=False), NDArray), inputs, outputs
    )
