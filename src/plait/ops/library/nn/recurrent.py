"""Stacks of recurrent layers, whose weights and biases are packed into one vector."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.cells import GATES, MAX_TIMES
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, NUMERIC, float32, int64
from plait.ops.core.plans import Composition
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.library.nn.layer_checks import check_shape, float_dtype
from plait.ops.library.nn.recurrence import equations_on, split_gates


class Stack(NamedTuple):
    """A *pass* is one layer in one direction. Passes are numbered by layer, forwards first."""

    mode: str
    size: int
    layers: int
    directions: int
    projection: int = 0
    limits: tuple[float, float] | None = None
    clips_nan: bool = False

    @property
    def width(self) -> int:
        """The size of one pass's output."""
        return self.projection or self.size

    def parameter_count(self, inputs: int) -> int:
        own = GATES[self.mode] * self.size * (self.width + 2) + self.projection * self.size
        fed = inputs + (self.layers - 1) * self.directions * self.width
        return self.directions * (self.layers * own + GATES[self.mode] * self.size * fed)

    def unpack(self, F: Any, parameters: Any, inputs: int) -> list[list[Any]]:
        """For each pass: its input and state weights, any projection, and its two biases."""
        rows, passes = GATES[self.mode] * self.size, self.layers * self.directions
        shapes: list[Shape] = []
        for at in range(passes):
            fed = inputs if at < self.directions else self.directions * self.width
            shapes += [(rows, fed), (rows, self.width)]
            shapes += [(self.projection, self.size)] if self.projection else []
        count = len(shapes) // passes
        shapes += [(rows,)] * (2 * passes)
        ends = accumulate(map(math.prod, shapes))
        parts = [
            F.view(parameters[end - math.prod(shape) : end], shape)
            for shape, end in zip(shapes, ends, strict=True)
        ]
        biases = parts[count * passes :]
        return [parts[count * at :][:count] + biases[2 * at :][:2] for at in range(passes)]

    def step(self, F: Any, fed: Any, states: list[Any], weights: list[Any]) -> list[Any]:
        """The next states, given the input's share of the gates."""

        def limit_cell(cell: Any) -> Any:
            if not self.limits:
                return cell
            cell = F.where(cell != cell, self.limits[0], cell) if self.clips_nan else cell
            return F.clip(cell, *self.limits)

        own = F.FullyConnected(states[0], weights[1], weights[-1], fed.shape[1])
        equations = equations_on(F, self.mode)._replace(limit_cell=limit_cell)
        shares = split_gates(fed, self.mode), split_gates(own, self.mode)
        output, kept = equations.advance(*shares, states[0], states[-1])
        if self.mode != "lstm":
            return [output]
        return [
            F.dot(output, weights[2], transpose_b=True) if self.projection else output,
            kept[-1],
        ]

    def run_pass(
        self, F: Any, data: Any, states: list[Any], weights: list[Any], live: Any, backwards: int
    ) -> tuple[Any, list[Any]]:
        """The outputs and the last states. A state stays as it is wherever `live` is false."""
        if live is not None or self.projection or self.limits:
            return self.run_steps(F, data, states, weights, live, backwards)
        data, parts = F.flip(data, 0) if backwards else data, []
        for start in range(0, len(data), MAX_TIMES):
            times = data[start : start + MAX_TIMES] if len(data) > MAX_TIMES else data
            part, _, *cells = F.recur(
                self.mode, _feed(F, times, weights), weights[1], weights[-1], *states
            )
            states = [part[-1], *cells]
            parts.append(part)
        outputs = F.concat(*parts, dim=0) if parts[1:] else parts[0]
        return F.flip(outputs, 0) if backwards else outputs, states

    def run_steps(
        self, F: Any, data: Any, states: list[Any], weights: list[Any], live: Any, backwards: int
    ) -> tuple[Any, list[Any]]:
        """`run_pass` with calls for each time, for the options that `recur` lacks."""
        fed = _feed(F, data, weights)
        order, outputs = -1 if backwards else 1, []
        for time in range(len(data))[::order]:
            new = self.step(F, fed[time], states, weights)
            if live is not None:
                new = [F.where(live[time], *pair) for pair in zip(new, states, strict=True)]
            states = new
            outputs.append(states[0])
        joined = F.stack(*outputs[::order])
        return joined if live is None else F.where(live, joined, 0), states


def _feed(F: Any, data: Any, weights: list[Any]) -> Any:
    """The input's share of the gates, at all times."""
    return F.FullyConnected(data, weights[0], weights[-2], len(weights[0]), flatten=False)


def _read_limits(lowest: Any, highest: Any) -> tuple[float, float] | None:
    if attributes.is_none(lowest) and attributes.is_none(highest):
        return None
    low = attributes.real("lstm_state_clip_min", lowest)
    high = attributes.real("lstm_state_clip_max", highest)
    if not low <= high:
        raise ArgumentError(f"lstm_state_clip_min is {low}, above lstm_state_clip_max, {high}")
    return low, high


def _samples() -> Iterator[Call]:
    def sample(stack: Stack, dtype: Any = float32, **options: Any) -> Call:
        passes = stack.layers * stack.directions
        shapes = [(3, 2, 4), (stack.parameter_count(4),), (passes, 2, stack.width)]
        shapes += [(passes, 2, stack.size)] * (stack.mode == "lstm")
        arrays = (Data(shape, dtype, True, lambda values: values / 4) for shape in shapes)
        options.update(state_size=stack.size, num_layers=stack.layers, mode=stack.mode)
        return call(*arrays, bidirectional=stack.directions == 2, **options)

    yield from (sample(Stack("lstm", 2, 1, 1), dtype, state_outputs=True) for dtype in FLOATS)
    yield sample(Stack("rnn_relu", 2, 2, 1), p=0.5)
    yield sample(Stack("rnn_tanh", 2, 2, 2))
    lengths = {"sequence_length": Indices((2,), 4), "use_sequence_length": True}
    yield sample(Stack("gru", 2, 1, 2), state_outputs=True, **lengths)
    limits = {"lstm_state_clip_min": -0.2, "lstm_state_clip_max": 0.3}
    yield sample(Stack("lstm", 3, 1, 1, 2), projection_size=2, **limits)


@declare(_samples, name="RNN", epsilons=32, cancels=True)
def rnn(
    data: Spec,
    parameters: Spec,
    state: Spec,
    state_cell: Spec | None = None,
    sequence_length: Spec | None = None,
    state_size: Any = None,
    num_layers: Any = None,
    bidirectional: Any = False,
    mode: Any = None,
    p: Any = 0,
    state_outputs: Any = False,
    projection_size: Any = None,
    lstm_state_clip_min: Any = None,
    lstm_state_clip_max: Any = None,
    lstm_state_clip_nan: Any = False,
    use_sequence_length: Any = False,
) -> Composition:
    """Layers of "rnn_relu", "rnn_tanh", "lstm" or "gru" over `data` of (time, batch, inputs).

    It gives the last layer's outputs, and with `state_outputs` the last states too. A state is
    (layers * directions, batch, size). `parameters` has the input, state and projection weights of
    each layer and direction, and then the two biases of each. An LSTM's gates are in the order
    input, forget, cell, output, and a GRU's are reset, update, new. In training, dropout of `p`
    comes between layers. Beyond a sequence's length, outputs are 0 and the states do not change.
    """
    stack = Stack(
        attributes.choice("mode", mode, tuple(GATES)),
        attributes.integer("state_size", state_size, 1),
        attributes.integer("num_layers", num_layers, 1),
        1 + attributes.flag("bidirectional", bidirectional),
        0
        if attributes.is_none(projection_size)
        else attributes.integer("projection_size", projection_size, 1),
        _read_limits(lstm_state_clip_min, lstm_state_clip_max),
        attributes.flag("lstm_state_clip_nan", lstm_state_clip_nan),
    )
    if not 0 <= (p := attributes.real("p", p)) <= 1:
        raise ArgumentError(f"p must be from 0 to 1, not {p}")
    if data.ndim != 3 or data.shape[0] == 0:
        raise ArgumentError(f"data must be (time, batch, inputs) with a step, not {data.shape}")
    steps, batch, inputs = data.shape
    uses_lengths = attributes.flag("use_sequence_length", use_sequence_length)
    if mode != "lstm" and uses_lengths and sequence_length is None:
        state_cell, sequence_length = None, state_cell  # MXNet takes the arrays in order
    if mode != "lstm" and (stack.projection or stack.limits or state_cell is not None):
        raise ArgumentError(f"state_cell, projection and clipping are for 'lstm', not {mode!r}")
    if uses_lengths != (sequence_length is not None):
        raise ArgumentError("give sequence_length and use_sequence_length=True, or neither")
    if sequence_length is not None:
        attributes.array("sequence_length", sequence_length)
        attributes.check_dtype("sequence_length", sequence_length.dtype, NUMERIC)
        check_shape("sequence_length", sequence_length, (batch,), data)

    passes, states = stack.layers * stack.directions, [state]
    check_shape("parameters", parameters, (stack.parameter_count(inputs),), data)
    check_shape("state", state, (passes, batch, stack.width), data)
    if mode == "lstm":
        states.append(attributes.array("state_cell", state_cell))
        check_shape("state_cell", states[1], (passes, batch, stack.size), data)
    dtype = float_dtype(data, parameters, *states)
    gives_states = attributes.flag("state_outputs", state_outputs)

    def compute(F: Any, data: Any, parameters: Any, lengths: Any, *first: Any) -> Any:
        weights, live, last = stack.unpack(F, parameters, data.shape[2]), None, []
        if lengths is not None:
            times = F.arange(len(data), ctx=data.context, dtype=int64)
            live = times[:, None, None] < F.cast(lengths, int64)[:, None]
        for layer in range(stack.layers):
            data, halves = F.Dropout(data, p) if layer and p else data, []
            for direction in range(stack.directions):
                at = layer * stack.directions + direction
                begin = [each[at] for each in first]
                output, end = stack.run_pass(F, data, begin, weights[at], live, direction)
                halves.append(output)
                last.append(end)
            data = F.concat(*halves, dim=2) if halves[1:] else halves[0]
        if not gives_states:
            return data
        return [data, *(F.stack(*each) for each in zip(*last, strict=True))]

    shapes: list[Shape] = [(steps, batch, stack.directions * stack.width)]
    shapes += [each.shape for each in states if gives_states]
    outputs = [Output(shape, dtype) for shape in shapes]
    return Composition([data, parameters, sequence_length, *states], outputs, compute, widens=True)
