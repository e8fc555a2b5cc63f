"""Random draws, from the device's generator or from one of the caller's own."""

from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.np.rules.face import NP
from plait.np.rules.options import context_of
from plait.np.rules.promotion import dtype_of
from plait.ops.core import attributes
from plait.ops.core.declaration import Operator, declare, plan_of
from plait.ops.core.dtypes import bool_, float64, int64
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Data, call
from plait.ops.core.specs import OptionalNumber, Output, Spec
from plait.ops.core.steps import Steps
from plait.ops.library.random import sampling


def _with_seed(plan: Plan, key: object, number: object) -> Plan:
    """The plan whose Seed is two of the call's numbers, and not the device's generator."""

    def reference(xp: ModuleType, key: Any, number: Any, *parameters: Any) -> Any:
        return plan.reference(xp, xp.stack([key, number]), *parameters)

    def kernel(steps: Steps, key: Spec, number: Spec, *specs: Spec) -> None:
        assert plan.kernel
        plan.kernel(steps, key.view((2,), (number.offset - key.offset,)), *specs)

    seed = [attributes.scalar("the seed", each, int64) for each in (key, number)]
    return plan._replace(inputs=[*seed, *plan.inputs[1:]], reference=reference, kernel=kernel)


def _declare_sampler(name: str, sampler: Operator, *example: Any) -> Operator:
    """If the example of `a` is an array, each element of `a` gets `size` draws."""

    def rule(
        a: OptionalNumber,
        b: OptionalNumber,
        size: Any,
        dtype: Any,
        device: Any = None,
        key: OptionalNumber = None,
        number: OptionalNumber = None,
    ) -> Plan:
        parameters = [each for each in (a, b) if each is not None]
        shape = attributes.integers("size", size, lowest=0)
        plan = plan_of(sampler, *parameters, shape, dtype_of(dtype), context_of(device))
        return plan if key is None else _with_seed(plan, key, number)

    rule.__doc__ = (
        "Draws for one or two parameters. With a `key`, it is draw `number` of that stream."
    )
    a, b, dtype = example
    if isinstance(a, Data):
        rule.__annotations__["a"] = Spec
    return declare(
        lambda: [call(a, b, (), dtype), call(a, b, (2, 9), dtype, None, -5, 3)],
        face=NP,
        name=f"random.{name}",
        spellings="",
        epsilons=sampler.epsilons,
        cancels=sampler.cancels,
        true_gradient=not isinstance(a, Data),
    )(rule)


uniform = _declare_sampler("uniform", sampling.uniform, -1, 2, float)
normal = _declare_sampler("normal", sampling.normal, 1, 2, float)
exponential = _declare_sampler("exponential", sampling.exponential, 2, None, float)
integers = _declare_sampler("integers", sampling.randint, -3, 99, int)

_POSITIVE = Data((3,), float64, tame=True, prepare=lambda values: 50 * abs(values))
gamma = _declare_sampler("standard_gamma", sampling.gamma_draw, _POSITIVE, 1, float)
poisson = _declare_sampler("poisson", sampling.poisson, _POSITIVE, None, float)


@declare(
    lambda: [call(Data((), bool_, prepare=lambda values: values & False), "never")],
    face=NP,
    name="random.check",
    spellings="",
)
def check(is_wrong: Spec, message: str) -> Plan:
    """A copy of a bool, which fails with `message` if it is true. So a check need not wait."""
    if is_wrong.shape:
        raise ArgumentError(f"needs one bool, not shape {is_wrong.shape}")

    def reference(xp: ModuleType, is_wrong: Any) -> Any:
        if is_wrong:
            raise ArgumentError(message)
        return is_wrong.copy()

    return Plan([is_wrong], [Output((), is_wrong.dtype)], reference, reference_needs_host=True)
