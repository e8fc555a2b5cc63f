"""An operator is declared once. Its function, methods, `out=` form and tests all come from that."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from plait import _core
from plait.ops.core.plans import Plan, RuleResult
from plait.ops.core.samples import Samples
from plait.ops.core.specs import Operand, Spec, Target

Rule = Callable[..., RuleResult]


class Face(NamedTuple):
    """A namespace of operators: `nd`, which has MXNet's semantics, or `np`, which has NumPy's."""

    prefix: str
    """What the names of its operators start with."""
    adds_out: bool
    """Whether the dispatcher adds `out=` to a rule that has no such parameter."""
    array_class: type[_core.Array] | None = None
    """The class of the arrays in its compositions, if not the class that the call returns."""
    finish_plan: Callable[[Plan], Plan] | None = None
    """Applied to each Plan that one of its rules returns."""


ND = Face(prefix="", adds_out=True)


class Operator(NamedTuple):
    name: str
    """Its key in OPERATORS and its name in errors, such as "sum" or "np.sum"."""
    rule: Rule
    """A pure function from Specs, Numbers and attributes to a plan. It makes every check that does
    not need values (P2). Its signature and docstring are the operator's."""
    samples: Samples
    spellings: str
    """Its public names in its face, separated by spaces, such as "random.normal random_normal"."""
    face: Face = ND
    methods: str = ""
    """Its names as a method of its face's array class."""
    epsilons: float = 0
    """How far a kernel's result may be from the reference's, relative to each element and in units
    of the dtype's epsilon. With 0 they must be equal bit for bit."""
    cancels: bool = False
    """Whether terms of both signs are added, so that errors are relative to the largest element."""
    may_diverge: bool = False
    """Whether some data make rounding errors grow without bound. Debug mode compares no values."""
    true_gradient: bool = True
    """False if its gradient deliberately differs from its derivative."""
    takes_out: bool = True
    ignores_unknown_keywords: bool = False
    """MXNet ignores them for operators with no attributes. Plait warns, and then ignores them."""


OPERATORS: dict[str, Operator] = {}
"""The operators of both faces. Those of `np` are added when `plait.np` is imported."""


def declare(
    samples: Samples,
    *,
    face: Face = ND,
    name: str | None = None,
    spellings: str | None = None,
    **options: Any,
) -> Callable[[Rule], Operator]:
    """Registers a rule as an operator. `options` are the other fields of Operator.

    `name` defaults to the rule's name, and `spellings` to `name`. With `spellings=""` the operator
    is internal.
    """

    def register(rule: Rule) -> Operator:
        short_name = name or rule.__name__
        operator = Operator(
            face.prefix + short_name,
            _with_finished_plans(rule, face.finish_plan) if face.finish_plan else rule,
            samples,
            short_name if spellings is None else spellings,
            face,
            **{"takes_out": face.adds_out or _has_out(rule), **options},
        )
        assert operator.name not in OPERATORS, f"{operator.name} is declared twice"
        OPERATORS[operator.name] = operator
        return operator

    return register


def _with_finished_plans(rule: Rule, finish_plan: Callable[[Plan], Plan]) -> Rule:
    @wraps(rule)
    def wrapper(*args: Any, **kwargs: Any) -> RuleResult:
        result = rule(*args, **kwargs)
        return finish_plan(result) if isinstance(result, Plan) else result

    return wrapper


def _has_out(rule: Rule) -> bool:
    return "out" in inspect.signature(rule).parameters


def operators_of(face: Face) -> list[Operator]:
    return [operator for operator in OPERATORS.values() if operator.face is face]


def plan_of(operator: Operator, *args: Any, **kwargs: Any) -> Plan:
    """Calls another operator's rule, with arguments for which it is known to return a Plan."""
    plan = operator.rule(*args, **kwargs)
    assert isinstance(plan, Plan)
    return plan


# The stem of each binary operator's special methods, such as `__add__`, `__radd__` and `__iadd__`.
# `%` is `modulo` in `nd` and `remainder` in `np`, and only `np` has the shifts.
_ARITHMETIC = {
    "add": "add",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "truediv",
    "floor_divide": "floordiv",
    "modulo": "mod",
    "remainder": "mod",
    "power": "pow",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "matmul": "matmul",
}


def methods_of(face: Face) -> dict[str, Operator]:
    """The operators that are methods of the face's array class, by method name."""
    methods = {name: each for each in operators_of(face) for name in each.methods.split()}
    for name, stem in _ARITHMETIC.items():
        if operator := OPERATORS.get(face.prefix + name):
            names = f"__{stem}__", f"__r{stem}__", f"__i{stem}__"
            methods.update(zip(names, _arithmetic_forms(operator), strict=True))
    return methods


def _arithmetic_forms(operator: Operator) -> tuple[Operator, ...]:
    """The operators for `array + other`, `other + array` and `array += other`."""

    def infix(x1: Spec, x2: Operand) -> RuleResult:
        return operator.rule(x1, x2)

    def reflected(rhs: Operand, lhs: Operand) -> RuleResult:
        return operator.rule(lhs, rhs)

    def in_place(lhs: Target, rhs: Operand) -> RuleResult:
        if operator.face.adds_out:
            return plan_of(operator, lhs, rhs)._replace(into=lhs)
        return operator.rule(lhs, rhs, out=lhs)

    plain, *others = (
        operator._replace(rule=rule, takes_out=False) for rule in (infix, reflected, in_place)
    )
    # A rule's own `out` is its third parameter, which `pow(x, y, modulus)` must not fill.
    return operator if operator.face.adds_out else plain, *others
