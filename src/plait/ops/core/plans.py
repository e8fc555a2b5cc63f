"""What a rule returns."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from plait.engine._context import Context
from plait.ops.core.dtypes import DType
from plait.ops.core.gradients import Gradient, identity_gradient
from plait.ops.core.specs import Number, Output, Spec


class Scalar(NamedTuple):
    """An input that is one element: a number from the call, or a constant, as a `dtype`."""

    source: Number | float
    dtype: DType


class Seed:
    """An input of two int64: the key of the device's generator, and the number of this draw."""


Input = Spec | Scalar | Seed


class Guard(NamedTuple):
    """`lower <= upper`, or `<` if strict, checked on every call. Both are int64 or both float64.

    In `message`, `{0}` stands for the call's first number, and so on.
    """

    lower: Scalar
    upper: Scalar
    strict: bool
    message: str


class Writes(Enum):
    """How a kernel writes its output, which decides when it needs copies to be safe (P7)."""

    CONTIGUOUS = auto()
    """All of a contiguous array that overlaps no input."""
    ELEMENTWISE = auto()
    """Each element of any array, from the same element of each input. That may be the output."""
    SOME = auto()
    """Some elements of any array, which is also its first input and overlaps no other."""


class Plan(NamedTuple):
    """The meaning of one call."""

    inputs: Sequence[Input]
    outputs: Sequence[Output]
    reference: Callable[..., Any]
    """`reference(xp, *inputs)` returns the output, or a tuple of them, and changes nothing."""
    kernel: Callable[..., None] | None = None
    """`kernel(steps, *inputs, *outputs)` is given a Spec for each, and emits native steps.
    Without one, the reference is what runs."""
    writes: Writes = Writes.CONTIGUOUS
    into: Spec | None = None
    """An argument that takes the output in place of a new array."""
    context: Context | None = None
    """Where the output goes, if not beside the first input."""
    guards: Sequence[Guard] = ()
    moves: bool = False
    """Whether it only copies its one input, which may then be on another device."""
    reference_needs_host: bool = False
    """Whether the reference would block on a GPU. If it is what runs, the data goes by the host."""
    gradients: Sequence[Gradient] = ()
    """The gradient of an input that has none here is zero."""
    updates: Sequence[Spec] = ()
    """Arguments that are changed in place, such as an optimiser's state. The reference returns
    their new values, and the kernel is given them, after the outputs."""


class View(NamedTuple):
    """A result that shares the elements of an argument."""

    base: Spec
    result: Spec | None = None
    """Made from `base` by its methods. With none, the result is the argument itself."""
    gradient: Callable[..., Any] = identity_gradient
    """`gradient(F, head)`, as in a Gradient."""


class Composition(NamedTuple):
    """A call that is made of calls of other operators, which also give it its gradient."""

    inputs: Sequence[object]
    """Each Spec reaches `compute` as an array, and each Number as a number."""
    outputs: Sequence[Output] | None
    """Each result is reshaped and converted to match, and never shares an input's storage. With
    None, the call returns whatever `compute` returns, and the dispatcher cannot add `out=`."""
    compute: Callable[..., Any]
    """`compute(F, *inputs)` returns the results and changes nothing. `F` has the operators."""
    widens: bool = False
    """Whether float16 inputs reach `compute` as float32."""
    updates: Sequence[Spec] = ()
    """As in a Plan. Autograd does not record these writes."""
    into: Spec | None = None
    """An argument that `compute` is given as `out=`, and writes its result to."""


class PlainNumber(NamedTuple):
    """The result of a call that has numbers and no array, which Python computes at once."""

    inputs: Sequence[Number]
    compute: Callable[..., Any]


RuleResult = Plan | View | Composition | PlainNumber
