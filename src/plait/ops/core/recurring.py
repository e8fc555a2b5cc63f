"""The default bodies of the steps for recurrent layers: a product and a cell for each time."""

from functools import partial
from typing import Any

from plait.ops.core.cells import GATES, Equations, Recurrence, RecurrenceGradients
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps


class RecurringSteps(Steps):
    def recur(self, run: Recurrence, fed: Spec, bias: Spec) -> None:
        own = self.scratch((1, *fed.shape[1:]), fed.dtype)
        weight = _as_stack(run.weight).transpose(0, 2, 1)
        for time in range(fed.shape[0]):
            with self.scratch_scope():
                now = run.during(time, 1)
                self.matmul(_as_stack(now.state), weight, own)
                self.recurrent_cell(now, fed.narrow(0, time, 1), own, bias)

    def recur_backward(self, run: Recurrence, gradients: RecurrenceGradients) -> None:
        total = _as_stack(gradients.state)
        product = self.scratch(total.shape, total.dtype) if run.mode == "gru" else total
        for time in reversed(range(run.states.shape[0])):
            with self.scratch_scope():
                now = gradients.during(time, 1)
                self.recurrent_cell_backward(run.during(time, 1), now)
                self.matmul(now.own, _as_stack(run.weight), product)
                if product is not total:
                    self.elementwise("add", (total, product), total)

    def recurrent_cell(self, run: Recurrence, fed: Spec, own: Spec, bias: Spec) -> None:
        self.elementwise("add", (own, bias), own)
        shares = ([_Term(self, gate) for gate in _gates(run, each)] for each in (fed, own))
        state, kept = _equations(self, run.mode).advance(*shares, *_previous(self, run))
        self.copy(state.spec, run.states)
        for at, value in enumerate(kept):
            self.copy(value.spec, run.kept.row(0).row(at))

    def recurrent_cell_backward(self, run: Recurrence, gradients: RecurrenceGradients) -> None:
        term = partial(_Term, self)
        of_fed, of_own, carried = _equations(self, run.mode).retreat(
            term(gradients.head.row(0)) + term(gradients.state),
            gradients.cell and term(gradients.cell),
            *_previous(self, run),
            term(run.states.row(0)),
            [term(run.kept.row(0).row(at)) for at in range(run.kept.shape[1])],
        )
        stores = [*zip(of_fed, _gates(run, gradients.fed), strict=True)]
        if run.mode == "gru":
            stores += zip(of_own, _gates(run, gradients.own), strict=True)
        if carried is not None:
            stores.append((carried, gradients.cell or gradients.state))
        for value, target in stores:
            self.copy(value.spec, target)


def _as_stack(matrix: Spec) -> Spec:
    return matrix.reshape(1, *matrix.shape)


def _gates(run: Recurrence, shares: Spec) -> list[Spec]:
    size = run.state.shape[1]
    return [shares.row(0).narrow(1, gate * size, size) for gate in range(GATES[run.mode])]


class _Term:
    """An array whose arithmetic emits steps, each into new scratch."""

    def __init__(self, steps: Steps, spec: Spec) -> None:
        self.steps, self.spec = steps, spec

    def apply(self, step: Any, function: str, *inputs: Spec) -> "_Term":
        out = self.steps.scratch(self.spec.shape, self.spec.dtype)
        step(function, inputs, out)
        return _Term(self.steps, out)

    def __add__(self, other: "_Term") -> "_Term":
        return self.apply(self.steps.elementwise, "add", self.spec, other.spec)

    def __sub__(self, other: "_Term") -> "_Term":
        return self.apply(self.steps.elementwise, "subtract", self.spec, other.spec)

    def __mul__(self, other: "_Term") -> "_Term":
        return self.apply(self.steps.elementwise, "multiply", self.spec, other.spec)

    def __rsub__(self, number: float) -> "_Term":
        constant = self.steps.constant(number, self.spec.dtype)
        return self.apply(self.steps.elementwise, "subtract", constant, self.spec)


def _previous(steps: Steps, run: Recurrence) -> tuple[_Term, _Term | None]:
    return _Term(steps, run.state), run.cell and _Term(steps, run.cell)


def _equations(steps: Steps, mode: str) -> Equations:
    def activate(function: str, *terms: _Term) -> _Term:
        return terms[0].apply(steps.activation, function, *(each.spec for each in terms))

    sigmoid, tanh, relu, relu_backward = (partial(activate, f) for f in Equations._fields[1:5])
    return Equations(mode, sigmoid, tanh, relu, relu_backward)
