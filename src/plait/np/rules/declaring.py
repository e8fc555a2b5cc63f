"""Declares an operator of `plait.np`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from plait import _core
from plait.np.rules.adapting import resolved
from plait.ops.core.declaration import Operator, Rule
from plait.ops.core.plans import Plan, RuleResult
from plait.ops.core.samples import Samples
from plait.ops.core.specs import Number

OptionalNumber = Annotated[Number | None, _core.Role.operand]

NUMPY_OPERATORS: dict[str, Operator] = {}


def declare(
    samples: Samples, *, name: str | None = None, spellings: str | None = None, **options: Any
) -> Callable[[Rule], Operator]:
    """As for `nd`, but the rule may use stand-ins, and has `out` only if it names it."""

    def register(given: Rule) -> Operator:
        @wraps(given)
        def rule(*args: Any, **kwargs: Any) -> RuleResult:
            plan = given(*args, **kwargs)
            return resolved(plan) if isinstance(plan, Plan) else plan

        own = name or given.__name__
        assert own not in NUMPY_OPERATORS
        NUMPY_OPERATORS[own] = Operator(
            f"np.{own}",
            rule,
            samples,
            own if spellings is None else spellings,
            takes_out="out" in inspect.signature(given).parameters,
            **options,
        )
        return NUMPY_OPERATORS[own]

    return register
