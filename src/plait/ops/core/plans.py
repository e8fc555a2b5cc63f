"""What a rule returns."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from plait.engine._context import Context
from plait.ops.core.dtypes import DType
from plait.ops.core.gradients import Gradient, identity_gradient
from plait.ops.core.specs import Number, Output, Spec


class Scalar(NamedTuple):
    """An input of one element: a number from the call, or a constant, converted to `dtype`."""

    source: Number | float
    dtype: DType


class Seed:
    """An input of two int64: the key of the device's generator, and the number of this draw."""


Input = Spec | Scalar | Seed


class Guard(NamedTuple):
    """A check, made on every call, that `lower <= upper`, or `lower < upper` if it is strict.

    Both sides are int64, or both are float64. In `message`, `{0}` stands for the call's first
    number, `{1}` for its second, and so on.
    """

    lower: Scalar
    upper: Scalar
    strict: bool
    message: str


class Writes(Enum):
    """How a kernel writes its output. This decides which overlaps need a copy first (P7)."""

    CONTIGUOUS = auto()
    """It writes all of a contiguous array that overlaps no input."""
    ELEMENTWISE = auto()
    """It computes each element from the same element of each input. The output may have any
    strides, and may be one of the inputs."""
    SOME = auto()
    """It writes only some elements. The output may have any strides. It is also the first input,
    and overlaps no other."""


class Plan(NamedTuple):
    """A call that runs as one task."""

    inputs: Sequence[Input]
    outputs: Sequence[Output]
    reference: Callable[..., Any]
    """`reference(xp, *inputs)` returns the output, or a tuple of them, and changes nothing."""
    kernel: Callable[..., None] | None = None
    """`kernel(steps, *inputs, *outputs)` is given a Spec for each, and emits native steps.
    Without one, the reference is what runs."""
    writes: Writes = Writes.CONTIGUOUS
    into: Spec | None = None
    """An argument that the output is written to, instead of a new array."""
    context: Context | None = None
    """The device of the output. By default it is that of the first input."""
    guards: Sequence[Guard] = ()
    crosses_devices: bool = False
    """Whether its input may be on another device. Only a plain copy of one input allows that."""
    reference_needs_host: bool = False
    """Whether the reference would block on a GPU. If it has to run, it then runs on host copies."""
    gradients: Sequence[Gradient] = ()
    """An input that is not listed has a gradient of zero."""
    updates: Sequence[Spec] = ()
    """Arguments that are changed in place, such as an optimiser's state. The reference returns
    their new values, and the kernel is given them, after the outputs."""
    reference_blocks: bool = False
    """Whether the reference waits for the GPU that it runs on, as one that checks values must."""
    is_sensitive: bool = False
    """Whether rounding can change the results by any amount, as it can an eigenvector's sign. Debug
    mode then does not compare them with the reference."""


class View(NamedTuple):
    """A result that shares the elements of an argument."""

    base: Spec
    result: Spec | None = None
    """A view made with the methods of `base`. If it is None, the result is the argument itself."""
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
    """A call with only numbers as operands. Python computes its result at once."""

    inputs: Sequence[Number]
    compute: Callable[..., Any]


RuleResult = Plan | View | Composition | PlainNumber
