"""An operator is declared once. Its function, methods, `out=` form and tests all come from that."""

from collections.abc import Callable
from typing import NamedTuple

from plait.ops.plans import Plan, View
from plait.ops.samples import Samples
from plait.ops.specs import Operand, Target

Rule = Callable[..., Plan | View]


class Operator(NamedTuple):
    name: str
    rule: Rule
    """A pure function from Specs, Numbers and attributes to a plan. It makes every check that does
    not need values (P2). Its signature and docstring are the operator's."""
    samples: Samples
    exact: bool = True
    """Whether kernel and reference must agree to the bit, or may round differently."""
    takes_out: bool = True
    ignores_unknown_keywords: bool = False
    """MXNet does so for operators with no attributes. We warn."""


OPERATORS: dict[str, Operator] = {}


def declare(
    samples: Samples, *, name: str | None = None, **options: bool
) -> Callable[[Rule], Operator]:
    """Declares a rule as an operator, under the rule's own name unless given one."""

    def register(rule: Rule) -> Operator:
        operator = Operator(name or rule.__name__, rule, samples, **options)
        assert operator.name not in OPERATORS
        OPERATORS[operator.name] = operator
        return operator

    return register


def reflected(operator: Operator) -> Operator:
    """The form of a binary operator for `number + array`."""

    def rule(rhs: Operand, lhs: Operand) -> Plan | View:
        return operator.rule(lhs, rhs)

    return operator._replace(rule=rule, takes_out=False)


def in_place(operator: Operator) -> Operator:
    """The form of a binary operator for `+=`."""

    def rule(lhs: Target, rhs: Operand) -> Plan:
        plan = operator.rule(lhs, rhs)
        assert isinstance(plan, Plan)
        return plan._replace(into=lhs)

    return operator._replace(rule=rule, takes_out=False)
