"""Debug mode for operators: a kernel writes to scratch, which is checked before anything is stored.

The scratch is filled with poison first. It holds a copy of each input, and each result between
guard bytes. So the host can check everything from one copy of it, whichever device ran the kernel.
"""

from collections.abc import Callable, Sequence

import numpy as np

from plait import _core
from plait.engine._errors import DebugError, NaNError, PlaitError
from plait.engine._guards import GUARD_BYTES, POISON, has_nan
from plait.ops.backends.cpu.steps import CpuSteps
from plait.ops.core.declaration import Operator
from plait.ops.core.dtypes import uint8
from plait.ops.core.plans import Plan, Writes
from plait.ops.core.references import HostArray, HostReference, host_reference, read_scalars
from plait.ops.core.specs import Spec
from plait.ops.core.steps import Steps


class CheckedKernel:
    """Emits a kernel so that its results can be checked, and checks them.

    `kernel` is the plan's own, or for a plan with none, one that runs its reference on a GPU.
    """

    def __init__(
        self,
        operator: Operator,
        plan: Plan,
        kernel: Callable[..., None],
        steps: Steps,
        inputs: Sequence[Spec],
        outputs: Sequence[Spec],
    ) -> None:
        self._operator, self._inputs = operator, inputs
        self._has_values = bool(inputs)  # only `empty` has no input, and its values are arbitrary
        self._reference = host_reference(plan.reference, inputs, outputs)
        self._compares = kernel is plan.kernel and self._has_values and not operator.may_diverge
        self._finds_nan = _core.checks() == _core.Checks.nan and self._has_values

        self._copies = [steps.copy_of(item) for item in inputs if item.slot != _core.SCALAR_SLOT]
        self._guards: list[tuple[int, int]] = []
        self.results = [self._guarded_scratch(steps, output) for output in outputs]
        given, updated = list(inputs), {each.slot for each in plan.updates}
        for output, result in zip(outputs, self.results, strict=True):
            for at, item in enumerate(inputs):
                if item.slot == output.slot and (
                    plan.writes is Writes.SOME or item.slot in updated
                ):
                    steps.copy(item, result)
                    given[at] = result
        kernel(steps, *given, *self.results)
        size = steps.scratch_bytes
        self.scratch = Spec((size,), (1,), uint8, outputs[0].context, _core.SCRATCH_SLOT)

    def _guarded_scratch(self, steps: Steps, output: Spec) -> Spec:
        before = steps.scratch((GUARD_BYTES,), uint8)
        result = steps.scratch(output.shape, output.dtype)
        after = steps.scratch((GUARD_BYTES,), uint8)
        end = result.offset + result.bytes
        self._guards += [(before.offset, result.offset), (end, after.offset + GUARD_BYTES)]
        return result

    def check(self, scratch: HostArray, scalars: bytes) -> list[HostArray]:
        """Returns the results from a host copy of the scratch, or raises if they are wrong."""
        if any((scratch[start:end] != POISON).any() for start, end in self._guards):
            raise _bug("the kernel wrote outside its output")
        arrays, found = (
            [np.ndarray(spec.shape, spec.dtype, scratch, spec.offset) for spec in specs]
            for specs in (self._copies, self.results)
        )
        if self._compares:
            for at, expected in enumerate(self._reference(arrays, scalars)):
                self._compare(found[at], expected, at, arrays, scalars)
        if self._finds_nan:
            check_for_nan(self._inputs, arrays, scalars, found)
        return found

    def _compare(
        self,
        found: HostArray,
        expected: HostArray,
        at: int,
        arrays: list[HostArray],
        scalars: bytes,
    ) -> None:
        """The tolerance is far above rounding error, since it must hold for any data."""
        differs = (found != expected) & ((found == found) | (expected == expected))
        if differs.any() and self._operator.epsilons and found.dtype.kind in "fc":
            with np.errstate(all="ignore"):
                gap = np.abs(found.astype(np.promote_types(found.dtype, np.float64)) - expected)
            limits = np.finfo(found.dtype)
            allowed = np.sqrt(float(limits.eps))
            differs &= ~(gap <= allowed * _largest_finite([expected]) + float(limits.tiny))
            if differs.any():
                scale = self._term_magnitude(at, arrays, scalars)
                differs &= ~(gap <= allowed * scale) & (scale < np.inf)
        if differs.any():
            index = tuple(map(int, np.argwhere(differs)[0]))
            raise _bug(
                f"the kernel gave {found[index]} at {index} where the reference gives "
                f"{expected[index]}, and {differs.sum()} of {differs.size} elements differ"
            )

    def _term_magnitude(self, at: int, arrays: list[HostArray], scalars: bytes) -> float:
        """A result's rounding error scales with the size of its terms, even if they cancel."""
        sizes = [
            np.abs(np.nan_to_num(each)).astype(each.dtype) if each.dtype.kind in "fc" else each
            for each in arrays
        ]
        try:
            uncancelled = self._reference(sizes, scalars)[at]
        except PlaitError:  # some of the floats were indices
            uncancelled = np.zeros(1)
        if np.isinf(uncancelled).any():
            return np.inf
        return _largest_finite([uncancelled, *sizes * self._operator.cancels])


def checked_on_host(
    operator: Operator, plan: Plan, steps: CpuSteps, inputs: list[Spec], outputs: list[Spec]
) -> HostReference:
    """The function that runs in debug mode in place of a CPU plan's kernel or reference."""
    if plan.kernel is None:
        return with_nan_check(host_reference(plan.reference, inputs, outputs), inputs)
    checked = CheckedKernel(operator, plan, plan.kernel, steps, inputs, outputs)
    slots = [item.slot for item in inputs if item.slot != _core.SCALAR_SLOT]

    def run(views: list[HostArray], scalars: bytes) -> list[HostArray]:
        scratch = np.full(checked.scratch.size, POISON, uint8)
        memory = {
            _core.SCALAR_SLOT: np.frombuffer(scalars, uint8),
            _core.SCRATCH_SLOT: scratch,
            **dict(zip(slots, views, strict=True)),
        }
        addresses = [memory[s].ctypes.data if s in memory else 0 for s in range(max(memory) + 1)]
        for step in steps.emitted:
            step.run(addresses)
        return checked.check(scratch, scalars)

    return run


def with_nan_check(reference: HostReference, inputs: Sequence[Spec]) -> HostReference:
    if _core.checks() != _core.Checks.nan:
        return reference

    def run(views: list[HostArray], scalars: bytes) -> list[HostArray]:
        results = reference(views, scalars)
        check_for_nan(inputs, views, scalars, results)
        return results

    return run


def check_for_nan(
    inputs: Sequence[Spec], arrays: list[HostArray], scalars: bytes, results: list[HostArray]
) -> None:
    """Raises if a result has a NaN and no input has one."""
    numbers = [read_scalars(item, scalars) for item in inputs if item.slot == _core.SCALAR_SLOT]
    for result in results:
        if has_nan(np, result) and not any(has_nan(np, each) for each in (*arrays, *numbers)):
            index = tuple(map(int, np.argwhere(np.isnan(result))[0]))
            ranges = [f"from {a.min()} to {a.max()}" for a in arrays if a.size]
            given = "; ".join([*ranges, *(str(n) for n in numbers if n.ndim == 0)])
            raise NaNError(f"it produced a NaN at {index}. Its inputs have none: {given}")


def _largest_finite(arrays: Sequence[HostArray]) -> float:
    floats = (each for each in arrays if each.dtype.kind in "fc")
    return max((float(np.abs(a[np.isfinite(a)]).max(initial=0)) for a in floats), default=0)


def _bug(finding: str) -> DebugError:
    return DebugError(f"{finding}. This is a bug in Plait")
