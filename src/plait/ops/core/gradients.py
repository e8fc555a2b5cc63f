"""How a rule declares its gradients, and the form in which autograd records them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from plait import _core
from plait.ops.core.dtypes import DType
from plait.ops.core.specs import Number, Shape, Spec

A = TypeVar("A", bound=_core.Array)


def as_class(array: _core.Array, array_class: type[A]) -> A:
    """A view of the whole array that has that class. Gradients flow through it.

    Gradients and compositions use methods and `+`, whose meaning depends on the class.
    """
    return array if isinstance(array, array_class) else _core.view_as(array, array_class)


def spec_of(array: _core.Array) -> Spec:
    return Spec(array.shape, array._strides, array._dtype, array.context, 0)


class Result(NamedTuple):
    """Names one of the call's results as a value that a gradient needs."""

    position: int


RESULT = Result(0)


class Gradient:
    """The gradient for the argument `of`, computed by `compute(F, head, *needs)`.

    `F` has the operators. `head` is the output gradient, or a list of them if there are several
    results. Each of `needs` is an argument of the rule or a `Result`, and only those values are
    saved for the backward pass. Because a gradient is made of operators, it is asynchronous, runs
    on every device and can be differentiated in turn.

    `compute` returns an array or a `SparseGradient`. The backward pass makes an array match the
    argument: it sums over the axes that were broadcast, or else reshapes, then converts and moves.
    """

    __slots__ = ("compute", "needs", "of", "part")

    def __init__(self, of: object, compute: Callable[..., Any] | None, *needs: object) -> None:
        self.of, self.compute, self.needs = of, compute, needs
        self.part: int | None = None


class InPlaceGradient(Gradient):
    """The gradient for the old value of a target of which an operator writes only some elements.

    `compute` changes `head` in place and returns it, so a small write has a cheap backward step.
    It must be the operator's last gradient, and the others must return new arrays.
    """

    __slots__ = ()


def joint_gradients(
    of: Sequence[object], compute: Callable[..., Sequence[Any]], *needs: object
) -> list[Gradient]:
    """Gradients that share their work. `compute` runs once, and returns one for each of `of`."""
    parts = [Gradient(each, compute, *needs) for each in of]
    for at, part in enumerate(parts):
        part.part = at
    return parts


class SparseGradient(NamedTuple):
    """The gradient of a slice or a lookup, which is zero outside the elements that were read.

    The backward pass adds it to a running total in place, so it costs only as much as `values`.
    """

    shape: Shape
    """The shape of the whole gradient."""
    values: Any
    add_to: Callable[[Any, Any], object]
    """`add_to(total, values)`. `total` has that shape, any strides, and the dtype of `values`."""


def strided_gradient(
    F: Any, head: Any, shape: Shape, select: Callable[[Spec], Spec]
) -> SparseGradient:
    """The gradient for an array of `shape`, from that of its strided part `select(array)`."""

    def add_to(total: Any, values: Any) -> None:
        spec = select(spec_of(total))
        part = _core.strided_view(total, spec.shape, spec.strides, spec.offset)
        F.add(part, values, out=part)

    return SparseGradient(shape, head, add_to)


def identity_gradient(F: Any, head: Any) -> Any:
    """The gradient of an operator that only copies, reshapes, broadcasts, converts or moves."""
    return head


def as_dtype(F: Any, array: Any, dtype: DType) -> Any:
    """Like `F.cast`, but an array that already has that dtype is not copied.

    A real array's gradient is the real part of a complex one.
    """
    if array._dtype is dtype:
        return array
    return F.cast(F.real_part(array) if array._dtype.kind == "c" != dtype.kind else array, dtype)


def not_differentiable(*arguments: object) -> list[Gradient]:
    """For arguments whose gradient is not zero but is not implemented. `backward` refuses it."""
    return [Gradient(argument, None) for argument in arguments]


class Vjp(NamedTuple):
    """A vector-Jacobian product: a Gradient whose values are named by their positions in a call.

    A call's values are its arrays, its numbers, its results and then `Derivative.constants`.
    """

    position: int
    compute: Callable[..., Any] | None
    needs: tuple[int, ...]
    part: int | None = None
    """If `compute` returns all of a call's `joint_gradients`, which of them this is."""


class Derivative(NamedTuple):
    """What autograd needs to know to record a call of a plan.

    The code in `autograd/native/` reads its fields, and those of a Vjp, by position.
    """

    name: str
    vjps: tuple[Vjp, ...]
    zero_gradients: tuple[int, ...]
    """The positions of the array arguments that have no Vjp and are not written."""
    targets: tuple[int, ...]
    """The positions of the arrays that are written: first the results, then any state."""
    results: tuple[Spec, ...]
    constants: tuple[object, ...]
    is_view: bool
    """Whether the result is a view of the argument."""
    is_scatter: bool
    """Whether the last Vjp comes from an `InPlaceGradient`."""


def make_derivative(
    name: str,
    gradients: Sequence[Gradient],
    targets: Sequence[Spec],
    results: Sequence[Spec],
    counts: tuple[int, int],
) -> Derivative:
    """`counts` is the number of arrays in the call, and the number of numbers."""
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

    vjps = tuple(
        Vjp(position(each.of), each.compute, tuple(map(position, each.needs)), each.part)
        for each in gradients
        if isinstance(each.of, Spec)
    )
    written = tuple(map(position, targets))
    covered = {*written, *(vjp.position for vjp in vjps)}
    return Derivative(
        name,
        vjps,
        tuple(at for at in range(arrays) if at not in covered),
        written,
        tuple(results),
        tuple(constants),
        is_view=not targets and position(results[0]) < arrays,
        is_scatter=any(isinstance(each, InPlaceGradient) for each in gradients),
    )
