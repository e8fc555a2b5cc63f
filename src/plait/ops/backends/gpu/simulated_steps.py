"""What stands in for our CUDA kernels on a simulated GPU, whose memory is the host's."""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np

from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.backends.gpu.device_steps import BAD_OFFSET, DeviceSteps, Frame
from plait.ops.core.dtypes import float64, int64
from plait.ops.core.references import HostArray
from plait.ops.core.specs import Spec


class SimulatedSteps(DeviceSteps):
    def own_elementwise(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        if function == "to_integer":
            self._as_on_cpu(lambda cpu: cpu.copy(inputs[0], out))
        else:
            self._as_on_cpu(lambda cpu: cpu.elementwise(function, inputs, out))

    def update(
        self,
        rule: str,
        settings: Sequence[Spec],
        weight: Spec,
        gradient: Spec,
        states: Sequence[Spec],
        out: Spec,
    ) -> None:
        self._as_on_cpu(lambda cpu: cpu.update(rule, settings, weight, gradient, states, out))

    def activation(self, function: str, inputs: tuple[Spec, ...], out: Spec) -> None:
        self._as_on_cpu(lambda cpu: cpu.activation(function, inputs, out))

    def softmax(
        self, function: str, inputs: tuple[Spec, ...], lengths: Spec | None, scale: float, out: Spec
    ) -> None:
        self._as_on_cpu(lambda cpu: cpu.softmax(function, inputs, lengths, scale, out))

    def random(self, distribution: str, seed: Spec, a: Spec, b: Spec, out: Spec) -> None:
        self._as_on_cpu(lambda cpu: cpu.random(distribution, seed, a, b, out))

    def topk(self, data: Spec, ascending: bool, values: Spec, positions: Spec) -> None:
        self._as_on_cpu(lambda cpu: cpu.topk(data, ascending, values, positions))

    # The CPU stops at a bad index. A GPU cannot, so these go on as our kernels do.

    def own_locate(
        self, indices: Spec, valid: range, stride: int, offsets: Spec, add: bool, report: Spec
    ) -> None:
        def run(f: Frame) -> None:
            given, out = _host(f, indices), _host(f, offsets)
            whole = np.trunc(given.astype(float64))
            is_valid = (whole >= valid.start) & (whole < valid.stop)
            distance = np.where(is_valid, whole, 0).astype(int64) % max(valid.stop, 1) * stride
            before = out if add else 0
            out[...] = np.where(is_valid & (before != BAD_OFFSET), before + distance, BAD_OFFSET)
            if not is_valid.all():
                first, words = np.argmin(is_valid), _host(f, report)
                words[0] = first + 1
                words[1:].view(given.dtype)[0] = given.flat[first]

        self.laid.append(run)

    def gather(self, source: Spec, offsets: Spec, out: Spec) -> None:
        def run(f: Frame) -> None:
            memory, positions, is_valid = _reach(f, source, offsets)
            _host(f, out)[...] = 0
            _host(f, out)[is_valid] = memory[positions]

        if out.size:
            self.laid.append(run)

    def scatter(self, source: Spec, offsets: Spec, out: Spec) -> None:
        def run(f: Frame) -> None:
            values = _host(f, source.broadcast_to(out.shape))
            memory, positions, is_valid = _reach(f, out, offsets)
            if is_valid.all():
                memory[positions] = np.broadcast_to(values, out.shape).reshape(-1)

        if out.size:
            self.laid.append(run)

    def scatter_add(self, source: Spec, offsets: Spec, out: Spec) -> None:
        def run(f: Frame) -> None:
            memory, positions, is_valid = _reach(f, out, offsets)
            with np.errstate(all="ignore"):
                np.add.at(memory, positions, _host(f, source)[is_valid])

        if out.size:
            self.laid.append(run)

    def _as_on_cpu(self, lay: Callable[[CpuSteps], None]) -> None:
        cpu = CpuSteps(self._cells)
        cpu.scratch_bytes = self.scratch_bytes
        lay(cpu)
        self.scratch_bytes = cpu.scratch_bytes

        def run(f: Frame) -> None:
            for step in cpu.laid:
                step.run(f.slot_addresses())

        self.laid.append(run)


def _host(f: Frame, spec: Spec) -> HostArray:
    return np.asarray(f.array(spec))


def _reach(f: Frame, base: Spec, offsets: Spec) -> tuple[HostArray, HostArray, HostArray]:
    """The memory that the valid offsets from `base` span, their positions in it, and their mask."""
    distances = _host(f, offsets)
    is_valid = distances != BAD_OFFSET
    for along, stride in zip(np.indices(base.shape, sparse=True), base.strides, strict=True):
        distances = distances + along * stride
    distances = distances[is_valid]
    if distances.size == 0:
        return np.empty(0, base.dtype), distances, is_valid
    lowest, itemsize = int(distances.min()), base.dtype.itemsize
    span = ctypes.c_char * (int(distances.max()) - lowest + itemsize)
    memory = np.frombuffer(memoryview(span.from_address(f.address(base) + lowest)), base.dtype)
    return memory, (distances - lowest) // itemsize, is_valid
