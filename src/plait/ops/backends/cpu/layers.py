"""The CPU's kernels for pooling, normalisation and recurrent layers, in `native/layers.cpp`.

They take float32 in the usual layouts. Anything else gets the step's default body.
"""

from plait import _core
from plait.ops.backends.cpu.convolving import ConvolvingSteps
from plait.ops.core.cells import GATES, Recurrence, RecurrenceGradients
from plait.ops.core.dtypes import float32
from plait.ops.core.layers import LayerSteps
from plait.ops.core.pooling import KINDS
from plait.ops.core.specs import Shape, Spec
from plait.ops.core.windows import Window

MAX_POOLING_SIDE = 64  # of a window, whose elements are added one after another

MIN_RUN = 8  # elements; shorter runs leave most of a register empty
ROWS_PER_PARTIAL = 32  # of a LayerNorm, whose terms of gamma's gradient are added in order

# A recurrence packs its weights if it multiplies enough rows by them. Larger weights than this stay
# in no cache, so it is better that all threads share each time's product.
MIN_PACKED_ROWS = 32
MAX_PACKED_WEIGHTS = 2**21


class CpuLayerSteps(ConvolvingSteps, LayerSteps):
    def max_pool(self, window: Window, data: Spec, out: Spec) -> None:
        if _can_pool(window, data):
            self._pool(window, "max", data, None, out)
        else:
            super().max_pool(window, data, out)

    def pool(
        self, window: Window, kind: str, values: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        if not maxima_of and _can_pool(window, values):
            self._pool(window, kind, values, None, out)
        else:
            super().pool(window, kind, values, maxima_of, out)

    def unpool(
        self, window: Window, kind: str, head: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        if maxima_of and _can_pool(window, maxima_of) and head.is_contiguous:
            self._pool(window, kind, maxima_of, _planes(head), out)
        else:
            super().unpool(window, kind, head, maxima_of, out)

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
        if groups := _groups(data, axes):
            operands = groups, None, None, gamma, beta, statistics, out, None, None
            self._emit(_core.normalising_step, self.instruction_set, 1 in axes, 1, eps, *operands)
        else:
            super().normalise(data, axes, eps, gamma, beta, out, statistics)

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
        if not (groups := _groups(data, axes)):
            super().normalise_backward(head, data, axes, gamma, statistics, out, of_gamma, of_beta)
            return
        per_item = ROWS_PER_PARTIAL if 1 in axes else 1
        rows = 1 if 0 in axes else -(-data.shape[0] // per_item)
        totals = [each.reshape(1, 1, gamma.size) for each in (of_gamma, of_beta)]
        parts = [t if rows == 1 else self.scratch((1, rows, t.size), float32) for t in totals]
        operands = groups, head, None, gamma, None, statistics, out, *parts
        self._emit(_core.normalising_step, self.instruction_set, 1 in axes, per_item, 0, *operands)
        for part, total in zip(parts, totals, strict=True):
            if part is not total:
                self.reduce("sum", part, total)

    def rescale(self, data: Spec, mean: Spec, scale: Spec, shift: Spec, out: Spec) -> None:
        is_along_channels = data.shape[2] == 1
        if runs := _groups(data, (1,) if is_along_channels else (2,)):
            settings = self.instruction_set, is_along_channels, 1, 0
            operands = runs, None, mean, scale, shift, None, out, None, None
            self._emit(_core.normalising_step, *settings, *operands)
        else:
            super().rescale(data, mean, scale, shift, out)

    def recur(self, run: Recurrence, fed: Spec, bias: Spec) -> None:
        if _is_worth_packing(run):
            panels = self._panels(run.weight.transpose(1, 0))
            own = self.scratch(fed.shape[1:], float32)
            self._recur(run, panels, bias, None, fed, own, None, None)
        else:
            super().recur(run, fed, bias)

    def recur_backward(self, run: Recurrence, gradients: RecurrenceGradients) -> None:
        if _is_worth_packing(run):
            self._recur(run, self._panels(run.weight), None, *gradients)
        else:
            super().recur_backward(run, gradients)

    def recurrent_cell(self, run: Recurrence, fed: Spec, own: Spec, bias: Spec) -> None:
        if fed.dtype == float32:
            self._recur(run, None, bias, None, fed, own, None, None)
        else:
            super().recurrent_cell(run, fed, own, bias)

    def recurrent_cell_backward(self, run: Recurrence, gradients: RecurrenceGradients) -> None:
        if run.state.dtype == float32:
            self._recur(run, None, None, *gradients)
        else:
            super().recurrent_cell_backward(run, gradients)

    def _pool(self, window: Window, kind: str, data: Spec, head: Spec | None, out: Spec) -> None:
        kernel, stride, pad = window.kernel, window.stride, window.pad
        sizes = *(1, *kernel)[-2:], *(1, *stride)[-2:], *(0, *pad)[-2:]
        operands = _planes(data), head, _planes(out)
        self._emit(_core.pooling_step, self.instruction_set, KINDS.index(kind), *operands, *sizes)

    def _recur(self, run: Recurrence, panels: Spec | None, *operands: Spec | None) -> None:
        arrays = panels, run.state, run.cell, run.states, run.kept, *operands
        self._emit(_core.recurrence_step, self.instruction_set, [*GATES].index(run.mode), *arrays)

    def _panels(self, matrix: Spec) -> Spec:
        """A copy in which each strip of PANEL_WIDTH columns is contiguous."""
        (rows, columns), (down, across), width = matrix.shape, matrix.strides, _core.PANEL_WIDTH
        whole, rest = divmod(columns, width)
        panels = self.scratch((-(-columns // width), rows, width), float32)
        strips = matrix.view((whole, rows, width), (width * across, down, across))
        self.copy(strips, panels.narrow(0, 0, whole))
        if rest:
            self.copy(matrix.narrow(1, whole * width, rest), panels.row(whole).narrow(1, 0, rest))
        return panels


def _can_pool(window: Window, data: Spec) -> bool:
    return (
        data.dtype == float32
        and data.is_contiguous
        and len(window.kernel) <= 2
        and max(*window.kernel, *window.stride, *window.pad) <= MAX_POOLING_SIDE
        and window.padded_size[-1] <= _core.WIDEST_POOLED_ROW
    )


def _planes(images: Spec) -> Spec:
    batch, channels, *sizes = images.shape
    return images.reshape(batch * channels, *(1, *sizes)[-2:])


def _groups(data: Spec, axes: Shape) -> Spec | None:
    """The data as (runs, groups, length), if the kernels suit it."""
    outer, channels, inner = data.shape
    if data.dtype != float32:
        return None
    if 1 in axes:
        return data.reshape(1, outer, channels) if inner == 1 else None
    if inner < MIN_RUN:
        return None
    return data if 0 in axes else data.reshape(1, outer * channels, inner)


def _is_worth_packing(run: Recurrence) -> bool:
    length, batch, _ = run.states.shape
    is_float32 = run.weight.dtype == float32
    return (
        is_float32 and length * batch >= MIN_PACKED_ROWS and run.weight.size <= MAX_PACKED_WEIGHTS
    )
