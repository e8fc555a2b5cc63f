"""How a rule declares its gradients, and the form in which autograd records them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from plait import _core
from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Number, Spec

A = TypeVar("A", bound=_core.Array)


def as_class(array: _core.Array, array_class: type[A]) -> A:
    """The same elements and the same place in the graph, as an array of that class.

    Gradients and compositions use methods and `+`, whose meaning depends on the class.
    """
    if isinstance(array, array_class):
        return array
    view = _core.alias(array, array_class)
    view._origin = array._origin
    return view


class Result(NamedTuple):
    """Stands for one of the call's results, among what a gradient needs."""

    position: int


RESULT = Result(0)


class Gradient:
    """The gradient for the argument `of`, as `compute(F, head, *needs)`.

    `F` has the operators, and `head` is the gradient of the result, or a list if there are several.
    Each of `needs` is an argument of the rule or a `Result`. Only those values are kept for the
    backward pass. Being made of operators, a gradient is asynchronous, runs on every device and can
    be differentiated in turn.

    What it returns is fitted to the argument: summed over the axes that were broadcast, or else
    reshaped, then converted and moved.
    """

    __slots__ = ("compute", "needs", "of")

    def __init__(self, of: object, compute: Callable[..., Any] | None, *needs: object) -> None:
        self.of, self.compute, self.needs = of, compute, needs


def identity_gradient(F: Any, head: Any) -> Any:
    """The gradient of whatever only copies, reshapes, broadcasts, converts or moves."""
    return head


def as_dtype(F: Any, array: Any, dtype: DType) -> Any:
    """Unlike `F.cast`, it makes no copy of an array that has that dtype."""
    return array if array._dtype is dtype else F.cast(array, dtype)


def not_differentiable(*arguments: object) -> list[Gradient]:
    """For arguments whose gradient is not zero, but is not written. Asking for it is refused."""
    return [Gradient(argument, None) for argument in arguments]


class Vjp(NamedTuple):
    """A Gradient, with positions among a call's values in place of the rule's descriptions."""

    position: int
    compute: Callable[..., Any] | None
    needs: tuple[int, ...]


class Derivative(NamedTuple):
    """What autograd must know of a plan.

    A call's *values* are its arrays, its numbers, its results and then the `constants`.
    """

    name: str
    partials: tuple[Vjp, ...]
    flat: tuple[int, ...]
    """The other arrays among its arguments, whose gradient is zero."""
    targets: tuple[int, ...]
    results: tuple[Spec, ...]
    constants: tuple[object, ...]


def make_derivative(
    name: str,
    gradients: Sequence[Gradient],
    targets: Sequence[Spec],
    results: Sequence[Spec],
    counts: tuple[int, int],
) -> Derivative:
    """`counts` are those of the call's arrays and numbers."""
    arrays, numbers = counts
    constants: list[object] = []

    def position(item: object) -> int:
        if isinstance(item, Spec):
            return item.slot - _core.FIRST_ARRAY_SLOT
        if isinstance(item, Number):
            return arrays + item.position
        if isinstance(item, Result):
            return arrays + numbers + item.position
        constants.append(item)  # such as the default of a number that was not given
        return arrays + numbers + len(results) + len(constants) - 1

    partials = tuple(
        Vjp(position(each.of), each.compute, tuple(map(position, each.needs)))
        for each in gradients
        if isinstance(each.of, Spec)
    )
    written = tuple(map(position, targets))
    covered = {*written, *(partial.position for partial in partials)}
    flat = tuple(at for at in range(arrays) if at not in covered)
    return Derivative(name, partials, flat, written, tuple(results), tuple(constants))
