"""Normalisation, as reductions that compute their elements and a map. It needs little scratch."""

from plait import _core
from plait.ops.backends.gpu.reducing import ReducingSteps, Reduction
from plait.ops.backends.gpu.terms import Term, TermSteps
from plait.ops.core.complex_numbers import parts_of
from plait.ops.core.dtypes import complex128, float64
from plait.ops.core.specs import Shape, Spec, collapse_axes, contiguous_strides, merge_around_axis
from plait.ops.core.tiles import Tile

_ALL_BUT_CHANNELS = (0, 2)


class StandardisingSteps(ReducingSteps, TermSteps):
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
        """The moments are taken in float64, around each group's first element.

        That is within sqrt(n) standard deviations of the mean, so the variance loses at most
        log2(n) bits. Only float64 data would show that, and it is read again around its mean.
        """
        estimate, correction, inverse, variance = map(statistics.row, range(4))
        origin = Term.of(Tile.whole(estimate.shape).of(data)).cast(float64)
        mean, mean_square = self._moments(data, origin, axes)
        rounded = (origin + mean).cast(data.dtype)
        if data.dtype == float64:
            self.assign((estimate, rounded))
            rounded = origin = Term.of(estimate)
            mean, mean_square = self._moments(data, origin, axes)
        spread = (mean_square - mean * mean).apply("absolute")
        self.assign(
            (estimate, rounded),
            (correction, origin - rounded.cast(float64) + mean),
            (inverse, (spread + eps).apply("sqrt").apply("reciprocal")),
            (variance, spread),
        )
        self.assign((out, _standardised(data, statistics) * _column(gamma) + _column(beta)))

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
        given, standard = Term.of(head), _standardised(data, statistics)
        inverse, factor = statistics.row(2), _column(gamma)

        def total_of(term: Term) -> Term:
            totals = self.scratch(inverse.shape, inverse.dtype)
            self._reduce_term("Sum", term, data.shape, axes, totals)
            return Term.of(totals)

        self._reduce_term("Sum", given, data.shape, _ALL_BUT_CHANNELS, of_beta)
        self._reduce_term("Sum", given * standard, data.shape, _ALL_BUT_CHANNELS, of_gamma)
        scaled = given * factor
        if axes == _ALL_BUT_CHANNELS:
            total, along = _column(of_beta) * factor, _column(of_gamma) * factor
        else:
            total, along = total_of(scaled), total_of(scaled * standard)
        count = data.size // inverse.size
        self.assign((out, (scaled - total / count - standard * (along / count)) * Term.of(inverse)))

    def _moments(self, data: Spec, origin: Term, axes: Shape) -> tuple[Term, Term]:
        """The means of `data - origin` and of its square, in float64."""
        pairs = self.scratch(collapse_axes(data.shape, axes), complex128)
        self._reduce_term("Moments", Term.of(data).cast(float64) - origin, data.shape, axes, pairs)
        total, squares = map(Term.of, parts_of(pairs))
        count = data.size // pairs.size
        return total / count, squares / count

    def _reduce_term(self, struct: str, term: Term, shape: Shape, axes: Shape, out: Spec) -> None:
        """One launch, in which the reduced axes are made neighbours."""
        (outer, channels, inner), order = shape, (0, 1, 2)
        if axes != _ALL_BUT_CHANNELS:
            lines = merge_around_axis(shape, *axes)
        elif inner == 1:
            lines = 1, outer, channels
        else:
            lines, order = (channels, outer * inner, 1), (1, 0, 2)
        ordered = tuple(shape[axis] for axis in order)
        strides = contiguous_strides(ordered, term.dtype)
        terms = Spec(ordered, strides, term.dtype, out.context, _core.SCRATCH_SLOT)
        expression, (_, *inputs), parameters = self.expression_of([(terms, term)])
        arrays = [terms, *(each.broadcast_to(shape).transpose(*order) for each in inputs)]
        with self.scratch_scope():
            partials = self.partials_for(lines, out.dtype.itemsize)
            reduction = Reduction(struct, terms.reshape(*lines), partials, out)
            self.reduce_mapped(reduction, expression, arrays, parameters)


def _column(vector: Spec) -> Term:
    return Term.of(vector.reshape(vector.size, 1))


def _standardised(data: Spec, statistics: Spec) -> Term:
    estimate, correction, inverse = (Term.of(statistics.row(row)) for row in range(3))
    return (Term.of(data) - estimate - correction) * inverse
