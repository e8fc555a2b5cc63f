"""Runs an operator that is composed of others."""

from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.engine._context import Context
from plait.ops.core.dtypes import float16, float32
from plait.ops.core.gradients import as_class
from plait.ops.core.plans import Composition
from plait.ops.core.specs import Number, Output, Spec


class Composed:
    """What the core calls with the arrays and numbers of a call that has passed its checks."""

    def __init__(
        self, composition: Composition, F: Any, targets: Sequence[Spec], context: Context
    ) -> None:
        self.composition, self.F, self.targets, self.context = composition, F, targets, context

    def __call__(self, arrays: tuple[Any, ...], numbers: tuple[float, ...]) -> Any:
        inputs, outputs, compute, widens, updates = self.composition
        F = self.F

        def value(item: object) -> Any:
            if isinstance(item, Spec):
                array = as_class(arrays[item.slot - _core.FIRST_ARRAY_SLOT], F.array_class)
                return F.cast(array, float32) if widens and item.dtype == float16 else array
            return numbers[item.position] if isinstance(item, Number) else item

        returned = compute(F, *map(value, inputs))
        found = list(returned) if isinstance(returned, tuple | list) else [returned]
        taken = {array._storage for array in arrays}
        results = [
            self._finish(result, output, taken)
            for result, output in zip(found[: len(outputs)], outputs, strict=True)
        ]
        for at, spec in enumerate(self.targets):
            results[at] = F.assign(arrays[spec.slot - _core.FIRST_ARRAY_SLOT], results[at])
        # Last, since autograd may still refuse the writes above (P2).
        for spec, state in zip(updates, found[len(outputs) :], strict=True):
            F.assign(_core.alias(arrays[spec.slot - _core.FIRST_ARRAY_SLOT]), _core.alias(state))
        return results if len(results) > 1 else results[0]

    def _finish(self, result: Any, output: Output, taken: set[int]) -> Any:
        """Makes a result what the rule promised, on storage of its own."""
        if result._dtype is not output.dtype or result._storage in taken:
            result = self.F.cast(result, output.dtype)
        if result.shape != output.shape:
            result = self.F.view(result, output.shape)
        if result.context is not self.context:
            result = self.F.as_in_context(result, self.context)
        taken.add(result._storage)
        return result
