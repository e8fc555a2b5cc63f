"""Element-wise operators with more than two operands."""

from plait.ops import attributes
from plait.ops.declaration import declare
from plait.ops.gradients import Gradient
from plait.ops.plans import Composition, Plan
from plait.ops.samples import Data, call
from plait.ops.specs import Operand, Output, Spec, broadcast_shapes


@declare(lambda: [call(Data((3,)), Data((3,)), Data((3,)))])
def where(condition: Spec, x: Operand, y: Operand) -> Plan:
    """`x` where the condition is not zero, and `y` elsewhere."""
    given = [side for side in (x, y) if isinstance(side, Spec)]
    dtype = attributes.common_dtype(given or [condition])
    return Plan(
        [condition, attributes.operand("x", x, dtype), attributes.operand("y", y, dtype)],
        [Output(broadcast_shapes([each.shape for each in (condition, *given)]), dtype)],
        lambda xp, condition, x, y: xp.where(condition != 0, x, y),
        gradients=[
            Gradient(x, lambda F, head, condition: F.where(condition, head, 0), condition),
            Gradient(y, lambda F, head, condition: F.where(condition, 0, head), condition),
        ],
    )


@declare(lambda: [call(Data((3,)), -1, 1)], methods="clip")
def clip(data: Spec, a_min: Operand, a_max: Operand) -> Composition:
    """Each element, brought within the bounds."""
    outputs = [Output(data.shape, data.dtype)]
    return Composition(
        [data, a_min, a_max], outputs, lambda F, x, a, b: F.minimum(F.maximum(x, a), b)
    )


@declare(lambda: [call(Data((3,)), Data((3,)))])
def add_n(*args: Spec) -> Composition:
    """The sum of arrays of one shape."""
    return Composition(args, [Output(args[0].shape, args[0].dtype)], lambda F, *x: sum(x[1:], x[0]))
