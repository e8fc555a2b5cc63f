"""Declares an operator of `plait.np`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from plait import _core
from plait.ops.declaration import Operator, Rule
from plait.ops.np.adapting import resolved
from plait.ops.plans import Meaning, Plan
from plait.ops.samples import Samples
from plait.ops.specs import Number

OptionalNumber = Annotated[Number | None, _core.Role.operand]

NUMPY_OPERATORS: dict[str, Operator] = {}


def declare(
    samples: Samples, *, name: str | None = None, spellings: str | None = None, **options: Any
) -> Callable[[Rule], Operator]:
    """As for `nd`, but the rule may use stand-ins, and has `out` only if it names it."""

    def register(given: Rule) -> Operator:
        @wraps(given)
        def rule(*args: Any, **kwargs: Any) -> Meaning:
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
