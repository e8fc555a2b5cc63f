"""The steps that need kernels of our own. How each kernel works is told in `kernels/`."""

import math
from collections.abc import Sequence

import numpy as np

from plait.ops.backends.gpu.arguments import geometry, input_of, rows
from plait.ops.backends.gpu.compiling import Compiler, type_name, word_name
from plait.ops.backends.gpu.device_steps import FORMULAS, DeviceSteps
from plait.ops.backends.gpu.launch import MOST_THREADS, Argument, Launch, Work
from plait.ops.core.dtypes import DType, bool_, float64, int64, uint8
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Cells

# The struct of each, and how many elements come from one block of the cipher, and so one thread.
DISTRIBUTIONS = {
    "uniform": ("Uniform", 4),
    "normal": ("Normal", 2),
    "exponential": ("Exponential", 2),
    "gamma": ("Gamma", 1),
    "poisson": ("Poisson", 1),
    "randint": ("Integers", 1),
}

SLOTS_PER_WRITER = 2  # a hash table that is half empty has short probes

TOPK_SEGMENT = 8192  # the shortest part of a row that is worth a block of its own
TOPK_BLOCKS = 1024  # rows, or parts of rows, that are enough to keep a device busy
TOPK_SHRINK = 4  # selecting is worth a launch only if it keeps less than one in so many
TOPK_MOST_SELECTED = 2**28  # keeps a segment within the kernel's 32-bit counts
FIRST_RUN = 128  # so few are sorted in one launch, by comparing each with all the others
MERGED_RUNS = 4  # in each later launch

WARP = 32  # neighbouring columns that make a full memory transaction
SOFTMAX_SHARE = 4  # the elements of a row for which another thread joins in
SOFTMAX_RUN = 16  # the fewest elements that each thread must have in a segment
SOFTMAX_THREADS = 2**18  # enough to keep a device busy
WHOLE, SUMMARISE, FINISH = range(3)  # `softmax::Phase`


class CudaSteps(DeviceSteps):
    def __init__(self, cells: Cells, compiler: Compiler) -> None:
        super().__init__(cells)
        self._compiler = compiler

    def own_elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        if function in FORMULAS:
            element = type_name(uint8 if out.dtype == bool_ else out.dtype)
            name = f"elementwise::evaluate<formulas::{_struct(function)}, {element}>"
            inputs = (inputs * 3)[:3]
        else:
            dtypes = (inputs[0].dtype, out.dtype) if function == "to_integer" else (out.dtype,)
            name = f"elementwise::{function}<{', '.join(map(type_name, dtypes))}>"
        self._launch(name, Work(out.size), geometry(*inputs, out), *map(input_of, inputs), out)

    def update(
        self,
        rule: str,
        settings: Sequence[Spec],
        weight: Spec,
        gradient: Spec,
        states: Sequence[Spec],
        out: Spec,
    ) -> None:
        if out.size:
            written = (out, *states, out, out)[:3]
            self._launch(
                f"updating::update<formulas::{_struct(rule)}, {type_name(out.dtype)}>",
                Work(out.size),
                geometry(weight, gradient, *written),
                *map(input_of, (*settings, weight, gradient)),
                *written,
            )

    def activation(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        if out.size:
            name = _directed("activations", function, out.dtype)
            self._launch(name, Work(out.size), geometry(*inputs, out), *map(input_of, inputs), out)

    def softmax(
        self, function: str, inputs: tuple[Spec, ...], lengths: Spec | None, scale: float, out: Spec
    ) -> None:
        if out.size == 0:
            return
        outer, length, inner = out.shape
        team = min(
            1 << ((length - 1) // SOFTMAX_SHARE).bit_length(), MOST_THREADS // min(inner, WARP)
        )
        threads = outer * inner * team
        # Each segment reads the summaries of all, so they must be few beside its length.
        worthwhile = min(length // (team * SOFTMAX_RUN), math.isqrt(length) // 4)
        segments = max(min(worthwhile, SOFTMAX_THREADS // threads), 1)
        summaries = self.scratch((outer, segments, inner, 2), float64) if segments > 1 else 0
        for phase in (SUMMARISE, FINISH) if segments > 1 else (WHOLE,):
            self._launch(
                _directed("softmax", function, out.dtype),
                Work(threads * segments),
                *(outer, length, inner, segments, team, phase),
                lengths or 0,
                summaries,
                np.float64(scale).view(np.int64),
                *(*inputs, out),
            )

    def own_locate(
        self, indices: Spec, valid: range, stride: int, offsets: Spec, add: bool, report: Spec
    ) -> None:
        name = f"indexing::locate<{type_name(indices.dtype)}>"
        arguments = valid.start, valid.stop, stride, offsets, add, report
        self._launch(name, Work(offsets.size), geometry(indices), input_of(indices), *arguments)

    def gather(self, source: Spec, offsets: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        source, offsets = source.broadcast_to(out.shape), offsets.broadcast_to(out.shape)
        arguments = geometry(source, offsets, out), input_of(source), input_of(offsets), out
        self._launch(f"indexing::gather<{word_name(out.dtype)}>", Work(out.size), *arguments)

    def scatter(self, source: Spec, offsets: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        source, offsets = source.broadcast_to(out.shape), offsets.broadcast_to(out.shape)
        has_lost, is_refused = self._compete(offsets, out)
        self._launch(
            f"scattering::write<{word_name(out.dtype)}>",
            Work(out.size),
            geometry(source, offsets, out, has_lost.broadcast_to(out.shape)),
            *(input_of(source), input_of(offsets), out, has_lost, is_refused),
        )

    def scatter_add(self, source: Spec, offsets: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        together = _slice_axes(offsets, out)
        apart = [axis for axis in range(out.ndim) if axis not in together]
        writers = _without(together, offsets), _without(together, out)
        count = writers[0].size
        places, ranked, order = (self.scratch((1, count, 1), int64) for _ in range(3))
        arguments = geometry(*writers), input_of(offsets), places
        self._launch("scattering::list_places", Work(count), *arguments)
        self.topk(places, True, ranked, order)
        self._launch(
            f"scattering::add<{type_name(out.dtype)}>",
            Work(out.size),
            geometry(_without(together, source)),
            geometry(_without(apart, source), _without(apart, out)),
            *(input_of(source), ranked, order, out),
        )

    def random(self, distribution: str, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        if out.size == 0:
            return
        element, (struct, together) = type_name(out.dtype), DISTRIBUTIONS[distribution]
        if out.dtype == float64:
            together = min(together, 2)
        self._launch(
            f"sampling::draw<sampling::{struct}<{element}>, {element}>",
            Work(-(-out.size // together)),
            *map(input_of, (seed.row(0), seed.row(1), a, b)),
            *(out.size // a.size, out, out.size),
        )

    def topk(self, data: Spec, ascending: bool, values: Spec, positions: Spec) -> None:
        if values.size == 0:
            return
        best, labels = self._select(data, values.shape[1], ascending)
        self._sort(best, labels, ascending, values, positions)

    def _compete(self, offsets: Spec, out: Spec) -> tuple[Spec, Spec]:
        """Finds which writers are overwritten, and whether any has a bad offset."""
        together = _slice_axes(offsets, out)  # a whole slice wins or loses
        offsets, out = _without(together, offsets), _without(together, out)
        writers, slots = out.size, SLOTS_PER_WRITER * out.size

        # In one piece, so that one launch clears it all.
        words = self.scratch((1 + slots + -(-writers // int64.itemsize),), int64)
        is_refused, table = words.narrow(0, 0, 1), words.narrow(0, 1, slots)
        flags = words.row(1 + slots)
        has_lost = Spec((writers,), (1,), uint8, flags.context, flags.slot, flags.offset)

        self._launch("scattering::clear", Work(words.size), words, words.size)
        arguments = geometry(offsets, out), input_of(offsets), table, slots, has_lost, is_refused
        self._launch("scattering::compete", Work(writers), *arguments)
        return has_lost.reshape(*out.shape), is_refused

    def _select(self, data: Spec, k: int, ascending: bool) -> tuple[Spec, Spec | None]:
        """Cuts each row down to a few elements, among which are its best k, and their positions."""
        outer, length, inner = data.shape
        count = outer * inner
        position_digits = -(-(length - 1).bit_length() // 8)
        labels = None
        while length > max(FIRST_RUN, TOPK_SHRINK * k) and k <= TOPK_MOST_SELECTED:
            worthwhile = length // max(TOPK_SEGMENT, TOPK_SHRINK * k)
            segments = max(min(worthwhile, TOPK_BLOCKS // count), 1 + length // 2**31)
            length = segments * k
            kept = self._candidates(count, length, data.dtype)
            self._launch(
                f"ranking::select<{type_name(data.dtype)}>",
                Work(count * segments, per_block=True),
                *(rows(data, labels), rows(*kept), k, ascending, position_digits),
            )
            data, labels = kept
        return data, labels

    def _sort(
        self, data: Spec, labels: Spec | None, ascending: bool, values: Spec, positions: Spec
    ) -> None:
        """Sorts each row, and keeps as much of it as `values` has room for."""
        outer, length, inner = data.shape
        runs = [1, FIRST_RUN]
        while runs[-1] < length:
            runs.append(runs[-1] * MERGED_RUNS)
        passes = len(runs) - 1
        spare = [
            self._candidates(outer * inner, length, data.dtype) for _ in range(min(passes - 1, 2))
        ]

        name, source = f"ranking::merge<{type_name(data.dtype)}>", rows(data, labels)
        for i in range(passes):
            target = rows(values, positions) if i == passes - 1 else rows(*spare[i % 2])
            self._launch(name, Work(data.size), source, target, runs[i], runs[i + 1], ascending)
            source = target

    def _candidates(self, count: int, length: int, dtype: DType) -> tuple[Spec, Spec]:
        """Room for values and their positions. Each row is contiguous, whatever the data's are."""
        return self.scratch((count, length, 1), dtype), self.scratch((count, length, 1), int64)

    def _launch(self, name: str, work: Work, *arguments: Argument) -> None:
        self.laid.append(Launch(self._compiler, name, work, arguments))


def _slice_axes(offsets: Spec, out: Spec) -> list[int]:
    """The axes that move through `out` at one offset."""
    return [a for a in range(out.ndim) if offsets.strides[a] == 0 and out.strides[a] != 0]


def _without(axes: list[int], array: Spec) -> Spec:
    """Only the first position along each of `axes`."""
    return array.view(
        tuple(1 if a in axes else n for a, n in enumerate(array.shape)), array.strides
    )


def _directed(namespace: str, function: str, dtype: DType) -> str:
    """The forward or backward kernel of a function. That of "log_softmax" takes `LogSoftmax`."""
    forward = function.removesuffix("_backward")
    kernel = "forward" if function == forward else "backward"
    return f"{namespace}::{kernel}<{namespace}::{_struct(forward)}, {type_name(dtype)}>"


def _struct(function: str) -> str:
    return function.title().replace("_", "")
