"""Facts that a declaration does not state, found by running its samples on a simulated GPU."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from materialise import contiguous, mapped, with_values

import plait
from plait import _core, autograd, nd
from plait.ops.backends.gpu import planning
from plait.ops.core.declaration import Operator
from plait.ops.core.plans import Plan, RuleResult, View
from plait.ops.core.samples import Call, Data, Indices
from plait.ops.core.specs import Spec
from plait.ops.dispatch import binding


class Facts(NamedTuple):
    has_gradient: bool
    uses_host: set[bool]
    """For each sample, whether some of its work went through the host."""
    returns_several: bool


@cache
def facts_of(operator: Operator) -> Facts:
    function, rng = binding.bind(operator, nd.NDArray), np.random.default_rng(0)
    uses_host, results, has_gradient = set(), [], False
    for sample in _distinct_samples(operator):
        with plait.gpu(), autograd.train_mode():
            args, kwargs = mapped(with_values(sample, rng), np.ndarray, contiguous)
            with _record_planning() as (plans, host_flags):
                results.append(function(*args, **kwargs))
        uses_host.add(any(host_flags))
        has_gradient |= _passes_gradient(plans, results[-1])
    nd.waitall()
    return Facts(has_gradient, uses_host, any(isinstance(each, list | tuple) for each in results))


def _distinct_samples(operator: Operator) -> list[Call]:
    """Of the samples that differ only in their shapes, keeps the smallest that is not empty."""
    alike: dict[str, list[Call]] = {}
    for sample in operator.samples():
        key = repr(mapped(sample, Data | Indices, lambda array: array.dtype))
        alike.setdefault(key, []).append(sample)
    return [min(samples, key=_size) for samples in alike.values()]


def _size(sample: Call) -> float:
    sizes: list[int] = []
    mapped(sample, Data | Indices, lambda array: sizes.append(math.prod(array.shape)))
    return sum(sizes) if all(sizes) else math.inf


@contextmanager
def _record_planning() -> Iterator[tuple[list[RuleResult], list[bool]]]:
    """Collects what rules return, also within compositions, and which launches need the host."""
    plans, host_flags = [], []
    compile_plan, plan_program = binding.compile_plan, planning.plan_program

    def record_plan(operator: Operator, plan: RuleResult, *rest: Any) -> Any:
        plans.append(plan)
        return compile_plan(operator, plan, *rest)

    def record_program(operator: Operator, plan: Plan, *rest: Any) -> Any:
        host_flags.append(planning.goes_by_host(plan) and not plan.crosses_devices)
        return plan_program(operator, plan, *rest)

    _core.forget_plans()
    with (
        patch.object(binding, "compile_plan", record_plan),
        patch.object(planning, "plan_program", record_program),
    ):
        yield plans, host_flags


def _passes_gradient(plans: list[RuleResult], result: Any) -> bool:
    results = result if isinstance(result, list | tuple) else [result]
    if not any(isinstance(each, nd.NDArray) and each._dtype.kind == "f" for each in results):
        return False
    gradients = [g for each in plans if isinstance(each, Plan) for g in each.gradients]
    return isinstance(plans[0], View) or any(
        gradient.compute and isinstance(gradient.of, Spec) for gradient in gradients
    )
