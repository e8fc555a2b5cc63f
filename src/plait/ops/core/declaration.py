"""An operator is declared once. Its function, methods, `out=` form and tests all come from that."""

from collections.abc import Callable
from typing import Any, NamedTuple

from plait.ops.core.plans import Plan, RuleResult
from plait.ops.core.samples import Samples
from plait.ops.core.specs import Operand, Target

Rule = Callable[..., RuleResult]


class Operator(NamedTuple):
    name: str
    """In errors, and on the `F` that gradients and compositions are given."""
    rule: Rule
    """A pure function from Specs, Numbers and attributes to a plan. It makes every check that does
    not need values (P2). Its signature and docstring are the operator's."""
    samples: Samples
    spellings: str
    """Its names in `nd`, with spaces between, such as "random.normal random_normal"."""
    methods: str = ""
    """Its names on NDArray."""
    epsilons: float = 0
    """How far apart a kernel and the reference may round, relative to each element of the result
    and in units of its dtype's epsilon. With 0 they must agree to the bit."""
    cancels: bool = False
    """Whether terms of both signs meet, so that errors are relative to the largest element."""
    true_gradient: bool = True
    """False if what it passes back is on purpose not its derivative."""
    takes_out: bool = True
    ignores_unknown_keywords: bool = False
    """MXNet does so for operators with no attributes. We warn."""


OPERATORS: dict[str, Operator] = {}


def declare(
    samples: Samples, *, name: str | None = None, spellings: str | None = None, **options: Any
) -> Callable[[Rule], Operator]:
    """Declares a rule as an operator. The name is the rule's, and the spelling the name, unless
    they are given. With `spellings=""` it is internal."""

    def register(rule: Rule) -> Operator:
        own = name or rule.__name__
        assert own not in OPERATORS
        OPERATORS[own] = Operator(
            own, rule, samples, own if spellings is None else spellings, **options
        )
        return OPERATORS[own]

    return register


def plan_of(operator: Operator, *args: Any, **kwargs: Any) -> Plan:
    """What another operator's rule says, for arguments with which it gives a Plan."""
    plan = operator.rule(*args, **kwargs)
    assert isinstance(plan, Plan)
    return plan


def reflected(operator: Operator) -> Operator:
    """The form of a binary operator for `number + array`."""

    def rule(rhs: Operand, lhs: Operand) -> RuleResult:
        return operator.rule(lhs, rhs)

    return operator._replace(rule=rule, takes_out=False)


def in_place(operator: Operator) -> Operator:
    """The form of a binary operator for `+=`."""

    def rule(lhs: Target, rhs: Operand) -> Plan:
        return plan_of(operator, lhs, rhs)._replace(into=lhs)

    return operator._replace(rule=rule, takes_out=False)
