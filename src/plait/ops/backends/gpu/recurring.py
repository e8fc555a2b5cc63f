"""Recurrent cells. The equations of a cell, or of its gradient, become one kernel."""

from collections.abc import Callable

from plait.ops.backends.gpu.terms import Term, TermSteps
from plait.ops.core.cells import GATES, Equations, Recurrence, RecurrenceGradients
from plait.ops.core.specs import Spec


class CellSteps(TermSteps):
    def recurrent_cell(self, run: Recurrence, fed: Spec, own: Spec, bias: Spec) -> None:
        of_input, of_state, biases = (
            [*map(Term.of, _gates(run, each))] for each in (fed.row(0), own.row(0), bias)
        )
        biased = [share + offset for share, offset in zip(of_state, biases, strict=True)]
        state, kept = _equations(run).advance(of_input, biased, *_previous(run))
        self.assign((run.states.row(0), state), *zip(_kept(run), kept, strict=True))

    def recurrent_cell_backward(self, run: Recurrence, gradients: RecurrenceGradients) -> None:
        of_fed, of_own, carried = _equations(run).retreat(
            Term.of(gradients.head.row(0)) + Term.of(gradients.state),
            gradients.cell and Term.of(gradients.cell),
            *_previous(run),
            Term.of(run.states.row(0)),
            [*map(Term.of, _kept(run))],
        )
        assignments = [*zip(_gates(run, gradients.fed.row(0)), of_fed, strict=True)]
        if run.mode == "gru":
            assignments += zip(_gates(run, gradients.own.row(0)), of_own, strict=True)
        if carried is not None:
            assignments.append((gradients.cell or gradients.state, carried))
        self.assign(*assignments)


def _gates(run: Recurrence, shares: Spec) -> list[Spec]:
    size = run.state.shape[1]
    return [shares.narrow(shares.ndim - 1, gate * size, size) for gate in range(GATES[run.mode])]


def _kept(run: Recurrence) -> list[Spec]:
    return [run.kept.row(0).row(at) for at in range(run.kept.shape[1])]


def _previous(run: Recurrence) -> tuple[Term, Term | None]:
    return Term.of(run.state), Term.of(run.cell) if run.cell else None


def _equations(run: Recurrence) -> Equations:
    def function(name: str) -> Callable[..., Term]:
        return lambda first, *rest: first.apply(name, *rest)

    sigmoid, tanh, relu = function("sigmoid"), function("tanh"), function("relu")
    return Equations(run.mode, sigmoid, tanh, relu, function("relu_backward"))
