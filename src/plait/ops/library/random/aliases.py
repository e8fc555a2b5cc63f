"""MXNet's other names for the samplers, each of which has its own list of parameters.

`random_normal` takes `ctx` before `dtype`, `sample_normal` takes arrays, and `random.normal_like`
takes its shape, dtype and context from an array.
"""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any

from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare
from plait.ops.core.dtypes import FLOATS, float64
from plait.ops.core.plans import RuleResult
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Operand, OptionalTarget, Spec
from plait.ops.library.random import sampling

REQUIRED = Parameter.empty


def _parameter(name: str, default: object = None, annotation: object = Any) -> Parameter:
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)


def _declare_alias(
    sampler: Operator,
    spellings: str,
    doc: str,
    parameters: Sequence[Parameter],
    plan: Callable[..., RuleResult],
    sample: Call,
) -> None:
    """Declares `sampler` under other names and parameters. `plan` gets the arguments in order."""
    signature = Signature([*parameters, _parameter("out", annotation=OptionalTarget)])

    def rule(*args: Any, **kwargs: Any) -> RuleResult:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return plan(*bound.args)

    vars(rule).update(__signature__=signature)
    rule.__doc__ = f"As `{sampler.spellings}`{doc}"
    options = {key: getattr(sampler, key) for key in ("epsilons", "cancels", "true_gradient")}
    name = spellings.split()[0].removeprefix("random.")
    declare(lambda: [sample], name=name, spellings=spellings, **options)(rule)


def _declare_aliases(
    sampler: Operator,
    defaults: dict[str, object],
    arrays: str = "",
    *,
    alias: str = "",
    draw: Callable[..., RuleResult] | None = None,
    note: str = "",
) -> None:
    """`arrays` names the parameters of `sample_*`. Without them, there is only `random_*`."""
    name, draw = sampler.spellings.removeprefix("random."), draw or sampler.rule
    numbers = [_parameter(*item, Operand) for item in defaults.items()]
    shape, ctx, dtype = map(_parameter, ("shape", "ctx", "dtype"))
    count, values = len(numbers), (2, 3)[: len(numbers)]

    def from_numbers(*given: Any) -> RuleResult:
        shape, ctx, dtype, out = given[count:]
        return draw(*given[:count], shape, dtype, ctx, out)

    def from_arrays(*given: Any) -> RuleResult:
        return draw(*given[:-1], None, given[-1])

    def like(data: Spec, *given: Any) -> RuleResult:
        attributes.check_dtype("data", data.dtype, FLOATS)
        return draw(*given[:count], data.shape, data.dtype, data.context, given[-1])

    _declare_alias(
        sampler,
        f"random_{name} {alias}",
        f", with `ctx` before `dtype`.{note}",
        [*numbers, shape, ctx, dtype],
        from_numbers,
        call(*values, (2, 5)),
    )
    if arrays:
        _declare_alias(
            sampler,
            f"sample_{name}",
            f", for arrays of parameters.{note}",
            [*(_parameter(each, REQUIRED, Spec) for each in arrays.split()), shape, dtype],
            from_arrays,
            call(*[Data((2, 3), tame=True)] * count, 5, float64),
        )
        _declare_alias(
            sampler,
            f"random.{name}_like",
            f", with the shape, dtype and context of `data`.{note}",
            [_parameter("data", REQUIRED, Spec), *numbers],
            like,
            call(Data((2, 5), float64), *values),
        )


_declare_aliases(sampling.uniform, {"low": 0, "high": 1}, "low high", alias="uniform")
_declare_aliases(sampling.normal, {"loc": 0, "scale": 1}, "mu sigma", alias="normal")
_declare_aliases(sampling.gamma_draw, {"alpha": 1, "beta": 1}, "alpha beta")
_declare_aliases(sampling.poisson, {"lam": 1}, "lam")
_declare_aliases(
    sampling.exponential,
    {"lam": 1},
    "lam",
    draw=sampling.exponential_at_rate,
    note=" `lam` is the rate, which is 1 over the mean.",
)
_declare_aliases(sampling.randint, {"low": REQUIRED, "high": REQUIRED})
