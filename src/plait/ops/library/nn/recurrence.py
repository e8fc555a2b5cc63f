"""The internal operators for one pass of a recurrent layer, and for its gradient.

The arrays are those of a `Recurrence`. `first` is the first state, and then an LSTM's first cell.
"""

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from plait import _core
from plait.ops.core.cells import GATES, KEPT, MAX_TIMES, Equations, Recurrence, RecurrenceGradients
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import float32, float64
from plait.ops.core.gradients import Result, joint_gradients, not_differentiable
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.core.steps import Steps

# RNN has their gradients tested.
INTERNAL: dict[str, Any] = {"spellings": "", "true_gradient": False, "cancels": True}


def equations_on(F: Any, mode: str) -> Equations:
    return Equations(mode, F.sigmoid, F.tanh, F.relu, lambda head, y: F.where(y > 0, head, y))


def _reference_equations(xp: ModuleType, mode: str) -> Equations:
    return Equations(
        mode,
        lambda x: 1 / (1 + xp.exp(-x)),
        xp.tanh,
        lambda x: xp.maximum(x, 0),
        lambda head, y: xp.where(y > 0, head, y),
    )


def split_gates(shares: Any, mode: str) -> list[Any]:
    size = shares.shape[1] // GATES[mode]
    return [shares[:, gate * size : (gate + 1) * size] for gate in range(GATES[mode])]


def _run(
    equations: Equations, fed: Any, weight: Any, bias: Any, first: Sequence[Any]
) -> tuple[list[Any], list[list[Any]]]:
    """The state and the kept values for each time."""
    mode, state, cell, states, kept = equations.mode, first[0], first[-1], [], []
    for time in range(len(fed)):
        shares = split_gates(fed[time], mode), split_gates(state @ weight.T + bias, mode)
        state, values = equations.advance(*shares, state, cell)
        cell = values[-1] if mode == "lstm" else cell
        states.append(state)
        kept.append(values)
    return states, kept


def _run_backward(
    equations: Equations,
    join: Callable[[list[Any]], Any],
    head: Any,
    weight: Any,
    states: Any,
    kept: Any,
    ends: Sequence[Any],
) -> tuple[list[Any], list[Any], list[Any]]:
    """The gradients of the input's and the state's shares for each time, and those of `first`.

    `ends` is `first`, and then the gradient of an LSTM's last cell. `join` undoes `split_gates`.
    """
    is_lstm, of_state, of_fed, of_own = equations.mode == "lstm", 0, [], []
    of_cell = ends[-1]
    for time in reversed(range(len(states))):
        state = states[time - 1] if time else ends[0]
        cell = (kept[time - 1][-1] if time else ends[1]) if is_lstm else None
        fed, own, carried = equations.retreat(
            head[time] + of_state, of_cell, state, cell, states[time], kept[time]
        )
        of_fed.append(join(fed))
        of_own.append(join(own))
        of_state, of_cell = of_own[-1] @ weight, carried
        if equations.mode == "gru":
            of_state = of_state + carried
    return of_fed[::-1], of_own[::-1], [of_state, of_cell][: 1 + is_lstm]


def _samples(backward: bool) -> Iterator[Call]:
    cases = [((3, 19, 23), float32), ((2, 1, 70), float32), ((2, 3, 5), float64)]
    for mode in GATES:
        for (time, batch, size), dtype in (*cases, ((2, 0, 3), float32)):
            width, states, state = GATES[mode] * size, (time, batch, size), (batch, size)
            shapes: list[Shape] = [(time, batch, width), (width, size), (width,), state]
            if backward:
                shapes = [states, (width, size), states, (time, KEPT[mode], batch, size), state]
            shapes += [state] * ((mode == "lstm") * (1 + backward))
            yield call(mode, *(Data(shape, dtype, tame=True) for shape in shapes))


@declare(lambda: _samples(backward=False), epsilons=32, **INTERNAL)
def recur(mode: str, fed: Spec, weight: Spec, bias: Spec, *first: Spec) -> Plan:
    """The states, the kept values, which have no gradient, and an LSTM's last cell."""
    (length, batch, width), dtype, size = fed.shape, fed.dtype, weight.shape[1]
    assert width == GATES[mode] * size
    assert length <= MAX_TIMES
    shapes: list[Shape] = [(length, batch, size), (length, KEPT[mode], batch, size)]
    shapes += [each.shape for each in first[1:]]

    def reference(xp: ModuleType, *arrays: Any) -> tuple[Any, ...]:
        fed, weight, bias, *first = (each.astype(float64) for each in arrays)
        states, kept = _run(_reference_equations(xp, mode), fed, weight, bias, first)
        joined = xp.stack([*map(xp.stack, kept)]) if KEPT[mode] else xp.zeros(shapes[1])
        found = xp.stack(states), joined, *(kept[-1][-1] for _ in first[1:])
        return tuple(each.astype(dtype) for each in found)

    def kernel(steps: Steps, *specs: Spec) -> None:
        if batch == 0:
            return
        if mode == "lstm":
            fed, weight, bias, state, cell, states, kept, last = map(steps.contiguous, specs)
            steps.recur(Recurrence(mode, weight, state, cell, states, kept), fed, bias)
            steps.copy(kept.row(length - 1).row(KEPT[mode] - 1), last)
        else:
            fed, weight, bias, state, states, kept = map(steps.contiguous, specs)
            steps.recur(Recurrence(mode, weight, state, None, states, kept), fed, bias)

    def gradients(F: Any, heads: Any, states: Any, kept: Any, *inputs: Any) -> list[Any]:
        fed, weight, bias, *first = inputs
        head, ends = heads[0], [*first, *heads[2:]]
        if _core.is_recording():  # these calls can be differentiated in turn
            equations = equations_on(F, mode)
            each_fed, each_own, of_first = _run_backward(
                equations,
                lambda gates: F.concat(*gates, dim=1),
                head,
                weight,
                *_run(equations, fed, weight, bias, first),
                ends,
            )
            of_fed, of_own = F.stack(*each_fed), F.stack(*each_own)
        else:
            found = F.recur_backward(mode, head, weight, states, kept, *ends)
            of_fed, of_own, of_first = found[0], found[mode == "gru"], found[-len(first) :]
        earlier = F.concat(F.view(first[0], (1, batch, size)), states[:-1], dim=0)
        rows = F.view(of_own, (length * batch, width))
        of_weight = F.dot(rows, F.view(earlier, (length * batch, size)), transpose_a=True)
        return [of_fed, of_weight, F.sum(rows, 0), *of_first]

    inputs, outputs = [fed, weight, bias, *first], [Output(shape, dtype) for shape in shapes]
    joint = joint_gradients(inputs, gradients, Result(0), Result(1), *inputs)
    return Plan(inputs, outputs, reference, kernel, gradients=joint)


@declare(lambda: _samples(backward=True), epsilons=32, **INTERNAL)
def recur_backward(
    mode: str, head: Spec, weight: Spec, states: Spec, kept: Spec, *ends: Spec
) -> Plan:
    """The gradients of `fed`, of the state's share if it is a GRU's, and of `first`.

    `ends` is `first`, and then the gradient of an LSTM's last cell.
    """
    (length, batch, size), dtype, is_gru = head.shape, head.dtype, mode == "gru"
    assert (weight.shape[0], kept.shape[1]) == (GATES[mode] * size, KEPT[mode])
    assert length <= MAX_TIMES
    inputs = [head, weight, states, kept, *ends]
    outputs = [Output((length, batch, weight.shape[0]), dtype)] * (1 + is_gru)
    outputs += [Output(each.shape, dtype) for each in ends[:2]]

    def reference(xp: ModuleType, *arrays: Any) -> tuple[Any, ...]:
        head, weight, states, kept, *ends = (each.astype(float64) for each in arrays)
        equations = _reference_equations(xp, mode)
        *shares, of_first = _run_backward(equations, xp.hstack, head, weight, states, kept, ends)
        found = *map(xp.stack, shares[: 1 + is_gru]), *of_first
        return tuple(each.astype(dtype) for each in found)

    def kernel(steps: Steps, *specs: Spec) -> None:
        if batch == 0:
            return
        head, weight, states, kept, state, *rest = map(steps.contiguous, specs)
        cell = of_cell = None
        if mode == "lstm":
            cell, cell_head, *rest, of_cell = rest
            steps.copy(cell_head, of_cell)
        *shares, of_state = rest
        steps.clear(of_state)
        steps.recur_backward(
            Recurrence(mode, weight, state, cell, states, kept),
            RecurrenceGradients(head, shares[0], shares[-1], of_state, of_cell),
        )

    return Plan(inputs, outputs, reference, kernel, gradients=not_differentiable(*inputs))
