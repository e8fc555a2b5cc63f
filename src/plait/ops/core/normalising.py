"""The default bodies of the steps for normalisation, made of reductions and element-wise steps."""

from collections.abc import Callable
from functools import partial

from plait.ops.core.dtypes import float64
from plait.ops.core.specs import Shape, Spec, merge_around_axis, replace_at
from plait.ops.core.steps import REDUCTIONS, Steps
from plait.ops.core.tiles import Tile

NEARLY_EQUAL = 2**-10  # relative; far more than the rounding error of a sum

AddUp = Callable[[Spec, Spec], None]


def subtract_mean(
    steps: Steps, data: Spec, add_up: AddUp, centred: Spec, estimate: Spec, correction: Spec
) -> None:
    """Subtracts an estimate of the mean from data that is not empty, and then the mean of the rest.

    A rounded mean can be off by more than the data's whole spread. This way, constant data of any
    size gives exactly 0. `add_up(values, out)` sums over the axes that `estimate` has collapsed.
    """
    mean, first = correction, Tile.whole(estimate.shape).of(data)
    _find_mean(steps, add_up, data, mean)
    # The estimate is the first element if that is near the mean, or if the sum overflowed.
    steps.elementwise("subtract", (first, mean), estimate)
    steps.elementwise("divide", (estimate, mean), estimate)
    steps.elementwise("absolute", (estimate,), estimate)
    steps.elementwise("greater", (estimate, steps.constant(NEARLY_EQUAL, data.dtype)), estimate)
    steps.elementwise("where", (estimate, mean, first), estimate)

    steps.elementwise("subtract", (data, estimate), centred)
    _find_mean(steps, add_up, centred, correction)
    steps.elementwise("subtract", (centred, correction), centred)


def invert_norm(
    steps: Steps, sums: Spec, divisor: int, eps: float, inverse: Spec, squares: Spec
) -> None:
    """Gives `1 / sqrt(s + eps)` and `s`, which is `sums / divisor`. It changes the float64 sums."""
    steps.elementwise("divide", (sums, steps.constant(divisor, float64)), sums)
    steps.copy(sums, squares)
    steps.elementwise("add", (sums, steps.constant(eps, float64)), sums)
    steps.elementwise("sqrt", (sums,), sums)
    steps.elementwise("reciprocal", (sums,), sums)
    steps.copy(sums, inverse)


class NormalisingSteps(Steps):
    def normalise(
        self,
        data: Spec,
        axes: Shape,
        eps: float,
        gamma: Spec,
        beta: Spec,
        out: Spec,
        statistics: Spec,
    ) -> None:
        estimate, correction, inverse, variance = map(statistics.row, range(4))
        subtract_mean(self, data, partial(_reduce, self, "sum", axes), out, estimate, correction)
        sums = self.scratch(variance.shape, float64)
        _reduce(self, "sum_of_squares", axes, out, sums)
        invert_norm(self, sums, data.size // sums.size, eps, inverse, variance)
        self.elementwise("multiply", (out, inverse), out)
        self.elementwise("multiply", (out, _column(gamma)), out)
        self.elementwise("add", (out, _column(beta)), out)

    def normalise_backward(
        self,
        head: Spec,
        data: Spec,
        axes: Shape,
        gamma: Spec,
        statistics: Spec,
        out: Spec,
        of_gamma: Spec,
        of_beta: Spec,
    ) -> None:
        estimate, correction, inverse = map(statistics.row, range(3))
        standard = self.scratch(data.shape, data.dtype)
        mean = self.scratch(inverse.shape, data.dtype)
        add_up = partial(_reduce, self, "sum", axes)
        self.elementwise("subtract", (data, estimate), standard)
        self.elementwise("subtract", (standard, correction), standard)
        self.elementwise("multiply", (standard, inverse), standard)

        self.elementwise("multiply", (head, standard), out)
        _reduce(self, "sum", (0, 2), out, of_gamma)
        _reduce(self, "sum", (0, 2), head, of_beta)
        self.elementwise("multiply", (out, _column(gamma)), out)
        _find_mean(self, add_up, out, mean)
        self.elementwise("multiply", (standard, mean), standard)

        self.elementwise("multiply", (head, _column(gamma)), out)
        _find_mean(self, add_up, out, mean)
        self.elementwise("subtract", (out, mean), out)
        self.elementwise("subtract", (out, standard), out)
        self.elementwise("multiply", (out, inverse), out)

    def rescale(self, data: Spec, mean: Spec, scale: Spec, shift: Spec, out: Spec) -> None:
        self.elementwise("subtract", (data, _column(mean)), out)
        self.elementwise("multiply", (out, _column(scale)), out)
        self.elementwise("add", (out, _column(shift)), out)


def _column(vector: Spec) -> Spec:
    return vector.reshape(vector.size, 1)


def _find_mean(steps: Steps, add_up: AddUp, values: Spec, out: Spec) -> None:
    add_up(values, out)
    steps.elementwise("divide", (out, steps.constant(values.size // out.size, out.dtype)), out)


def _reduce(steps: Steps, function: str, axes: Shape, data: Spec, out: Spec) -> None:
    """Reduces contiguous arrays along one axis at a time, from the longest."""
    order = sorted(axes, key=data.shape.__getitem__, reverse=True)
    with steps.scratch_scope():
        for axis in order:
            shape, rows = replace_at(data.shape, axis, 1), merge_around_axis(data.shape, axis)
            totals = out if axis == order[-1] else steps.scratch(shape, out.dtype)
            steps.reduce(function, data.reshape(*rows), totals.reshape(rows[0], 1, rows[2]))
            function, data = REDUCTIONS[function], totals.reshape(*shape)
