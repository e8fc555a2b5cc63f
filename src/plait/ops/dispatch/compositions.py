"""Runs an operator that is composed of others."""

from collections.abc import Callable, Sequence
from typing import Any

from plait import _core
from plait.engine._context import Context
from plait.ops.core.dtypes import float16, float32
from plait.ops.core.gradients import as_class
from plait.ops.core.plans import Composition
from plait.ops.core.specs import Number, Output, Spec

Runner = Callable[[tuple[Any, ...], tuple[float, ...]], Any]
"""The core calls it with the arrays and the numbers of a call that has passed its checks."""


def _position(spec: Spec) -> int:
    """Where an argument is among the call's arrays."""
    return spec.slot - _core.FIRST_ARRAY_SLOT


def make_runner(composition: Composition, F: Any, targets: Sequence[Spec] = ()) -> Runner:
    """Calls `compute` with a call's values in place of the Specs and Numbers that describe them."""
    inputs, compute, array_class = composition.inputs, composition.compute, F.array_class
    array_inputs = [
        (at, _position(item), composition.widens and item.dtype == float16)
        for at, item in enumerate(inputs)
        if isinstance(item, Spec)
    ]
    number_inputs = [(at, n.position) for at, n in enumerate(inputs) if isinstance(n, Number)]
    constants = [None if isinstance(item, Spec) else item for item in inputs]
    out = None if composition.into is None else _position(composition.into)
    written = [*map(_position, targets), *([] if out is None else [out])]
    # The operators inside may save an input for their gradients, which the call then overwrites.
    protected = written if _core.is_recording() else []

    def run(arrays: tuple[Any, ...], numbers: tuple[float, ...]) -> Any:
        values = list(constants)
        for at, position, widens in array_inputs:
            array = arrays[position]
            if protected and any(array._storage == arrays[i]._storage for i in protected):
                array = F.copy(array)
            if type(array) is not array_class:
                array = as_class(array, array_class)
            values[at] = F.cast(array, float32) if widens else array
        for at, position in number_inputs:
            values[at] = numbers[position]
        return compute(F, *values) if out is None else compute(F, *values, out=arrays[out])

    return run


class DeclaredOutputs:
    """A Runner that makes a composition's results match its `outputs`, and writes to `targets`."""

    def __init__(
        self, composition: Composition, F: Any, targets: Sequence[Spec], context: Context
    ) -> None:
        assert composition.outputs is not None
        self.run, self.F, self.context = make_runner(composition, F, targets), F, context
        self.outputs, self.updates, self.targets = composition.outputs, composition.updates, targets

    def __call__(self, arrays: tuple[Any, ...], numbers: tuple[float, ...]) -> Any:
        F, count = self.F, len(self.outputs)
        returned = self.run(arrays, numbers)
        values = list(returned) if isinstance(returned, tuple | list) else [returned]
        used_storages = {array._storage for array in arrays}
        results = [
            self._conform(result, output, used_storages)
            for result, output in zip(values[:count], self.outputs, strict=True)
        ]
        for at, spec in enumerate(self.targets):
            results[at] = F.assign(arrays[_position(spec)], results[at])
        # The updates come last, since autograd may still refuse the writes above (P2).
        for spec, state in zip(self.updates, values[count:], strict=True):
            F.assign(_core.alias(arrays[_position(spec)]), _core.alias(state))
        return results if len(results) > 1 else results[0]

    def _conform(self, result: Any, output: Output, used_storages: set[int]) -> Any:
        """The result with the declared shape, dtype and device, on storage of its own."""
        if result._dtype is not output.dtype or result._storage in used_storages:
            result = self.F.cast(result, output.dtype)
        if result.shape != output.shape:
            result = self.F.view(result, output.shape)
        if result.context is not self.context:
            result = self.F.as_in_context(result, self.context)
        used_storages.add(result._storage)
        return result
