"""A symbol that is bound on each of some devices, which share out every batch."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from plait import ndarray as nd
from plait._upper.io import DataDesc
from plait._upper.symbol import Symbol
from plait._upper.symbol._evaluation import Program
from plait._upper.symbol._executor import Executor, copy_into, layouts_of
from plait.context import Context
from plait.engine._errors import ArgumentError
from plait.ndarray import NDArray
from plait.ops.core.specs import Output, replace_at

Copies = dict[str, list[NDArray]]
"""By name, an array on each device."""


class Store:
    """The parameters and their gradients, which outlive a change of the inputs' shapes."""

    def __init__(self) -> None:
        self.values: Copies = {}
        self.grads: Copies = {}


class Replicas:
    """The executors for inputs of one set of shapes."""

    def __init__(
        self,
        symbol: Symbol,
        program: Program,
        loads: Sequence[tuple[Context, float]],
        inputs: Sequence[DataDesc],
        parameters: set[str],
        requests: Mapping[str, str],
        store: Store,
    ) -> None:
        self.axes = {each.name: DataDesc.get_batch_axis(each.layout) for each in inputs}
        self.batch_size = inputs[0].shape[self.axes[inputs[0].name]]
        self.parts = _share_out(self.batch_size, [load for _, load in loads])
        self.executors: list[Executor] = []
        used = set(symbol.list_inputs())
        inputs = [each for each in inputs if each.name in used]
        dtypes = {each.name: each.dtype for each in inputs}
        own = Store()  # of the inputs
        for device, (context, _) in enumerate(loads):
            shapes = {each.name: self._shape_on(device, each) for each in inputs}
            arrays, grads = {}, {}
            for name, layout in layouts_of(symbol._heads, shapes, dtypes).items():
                owner = store if name in parameters else own
                arrays[name] = _copy_on(owner.values, name, device, context, layout)
                if requests.get(name, "null") != "null":
                    grads[name] = _copy_on(owner.grads, name, device, context, layout)
                if arrays[name].shape != layout.shape:
                    raise ArgumentError(
                        f"for inputs of the shapes {shapes}, {name!r} must have shape "
                        f"{layout.shape}, but it has shape {arrays[name].shape}"
                    )
            self.executors.append(
                Executor(symbol._heads, context, arrays, grads, requests, arrays, program)
            )

    def _shape_on(self, device: int, desc: DataDesc) -> tuple[int, ...]:
        shape, axis = tuple(desc.shape), self.axes[desc.name]
        if len(self.parts) == 1 or axis < 0:
            return shape
        if shape[axis] != self.batch_size:
            raise ArgumentError(f"{desc.name!r} has shape {shape} in a batch of {self.batch_size}")
        return replace_at(shape, axis, len(self.parts[device]))

    def part_of(self, array: Any, axis: int, device: int) -> Any:
        if len(self.parts) == 1 or axis < 0:
            return array
        part = self.parts[device]
        return array[(*[slice(None)] * axis, slice(part.start, part.stop))]

    def load(self, name: str, array: Any) -> None:
        for device, executor in enumerate(self.executors):
            if name in executor.arg_dict:
                copy_into(
                    executor.arg_dict[name], self.part_of(array, self.axes[name], device), name
                )


def _copy_on(copies: Copies, name: str, device: int, context: Context, layout: Output) -> NDArray:
    arrays = copies.setdefault(name, [])
    if device == len(arrays):
        arrays.append(nd.zeros(layout.shape, context, layout.dtype))
    return arrays[device]


def _share_out(size: int, loads: Sequence[float]) -> list[range]:
    counts = [round(load * size / sum(loads)) for load in loads[:-1]]
    bounds = [0, *itertools.accumulate(counts), size]
    parts = [range(start, stop) for start, stop in itertools.pairwise(bounds)]
    if not all(parts):
        raise ArgumentError(f"a batch of {size} is too small for {len(loads)} devices")
    return parts


def join(parts: Sequence[NDArray], axis: int = 0) -> NDArray:
    """The devices' parts of a batch as one array, on the first device."""
    if len(parts) == 1 or axis < 0:
        return parts[0]
    return nd.concat(*(each.as_in_context(parts[0].context) for each in parts), dim=axis)


def total(copies: Sequence[NDArray]) -> NDArray:
    if len(copies) == 1:
        return copies[0]
    return nd.add_n(*(each.as_in_context(copies[0].context) for each in copies))
