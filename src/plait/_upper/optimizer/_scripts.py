"""Traces the operator calls of an update, and runs many such updates as one task.

An optimizer's `update` is given placeholders in place of arrays, and their calls make a *script*.
Its numbers, such as the learning rate, are not part of it. The task has the kernel of each call for
each parameter, so its results have the bits that the calls would give.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import Annotated, Any, NamedTuple, NoReturn

from plait import _core
from plait import ndarray as nd
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ops.core.declaration import OPERATORS, Operator, plan_of
from plait.ops.core.plans import Plan, Scalar, Writes
from plait.ops.core.specs import DISJOINT, Number, Operand, Spec
from plait.ops.core.steps import Steps
from plait.ops.dispatch.binding import bind, functions

_F = functions(nd.NDArray, False)

_NUMBER = -1
_Targets = Annotated[Sequence[Spec], _core.Role.target]


class _Call(NamedTuple):
    """Arrays are numbered: the gradient, the weight, the states, and then each call's result."""

    name: str
    args: tuple[int, ...]
    """Each is an array, or _NUMBER for the next of the script's numbers."""
    out: int | None
    attributes: tuple[tuple[str, Any], ...]

    def arguments(self, arrays: Sequence[Any], numbers: Iterator[Any]) -> list[Any]:
        return [next(numbers) if at == _NUMBER else arrays[at] for at in self.args]


class _Script(NamedTuple):
    written: int
    """How many arrays follow the gradient among its arguments."""
    calls: tuple[_Call, ...]


# A plan's key has the position of each script here. Each optimizer has only a few.
_scripts: list[_Script] = []
_positions: dict[_Script, int] = {}


class Trace:
    """Records the calls on its placeholders, and adds their numbers to `numbers`."""

    def __init__(self, numbers: list[Any]) -> None:
        self._numbers, self._calls, self._arrays = numbers, list[Any](), 0

    def placeholder(self, dtype: Any) -> "Placeholder":
        self._arrays += 1
        return Placeholder(self, self._arrays - 1, dtype)

    def call(self, name: str, *args: Any, out: Any = None, **attributes: Any) -> "Placeholder":
        """The result has the dtype of the last placeholder, unless an attribute gives one."""
        arrays = []
        for arg in args:
            if type(arg) is Placeholder:
                arrays.append(arg.number)
                dtype = arg.dtype
            else:
                arrays.append(_NUMBER)
                self._numbers.append(arg)
        # A plain tuple equals the _Call that has its items, and is quicker to make at each step.
        self._calls.append((name, tuple(arrays), out and out.number, tuple(attributes.items())))
        result = self.placeholder(attributes.get("dtype", dtype))
        return out or result

    def finish(self) -> int:
        """The position of the script."""
        written = self._arrays - len(self._calls) - 1  # all but the results and the gradient
        script: Any = written, tuple(self._calls)
        if script not in _positions:
            known = _Script(written, tuple(_Call(*each) for each in self._calls))
            _scripts.append(known)
            _positions[known] = _scripts.index(known)  # another thread may have added one since
        return _positions[script]


def _arithmetic(name: str) -> tuple[Callable[..., Any], ...]:
    """The methods for `a + b`, `b + a` and `a += b`."""
    return (
        lambda a, b: a.trace.call(name, a, b),
        lambda a, b: a.trace.call(name, b, a),
        lambda a, b: a.trace.call(name, a, b, out=a),
    )


class Placeholder:
    """It has as much of NDArray as Plait's own optimizers use."""

    __slots__ = ("dtype", "number", "trace")
    __array_ufunc__ = None

    def __init__(self, trace: Trace, number: int, dtype: Any) -> None:
        self.trace, self.number, self.dtype = trace, number, dtype

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")

    def __neg__(self) -> "Placeholder":
        return self.trace.call("negative", self)

    def __setitem__(self, everything: object, value: Any) -> None:
        self.trace.call("assign", self, value)

    def astype(self, dtype: Any, copy: bool = True) -> "Placeholder":
        is_same = not copy and dtype == self.dtype
        return self if is_same else self.trace.call("cast", self, dtype=dtype)


class _Operators:
    """The operators of `nd`, which also take placeholders. Give any attributes by keyword."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(nd, name)
        operator = function._operator.name

        def call(first: Any, *args: Any, **keywords: Any) -> Any:
            if type(first) is Placeholder:
                return first.trace.call(operator, first, *args, **keywords)
            return function(first, *args, **keywords)

        setattr(self, name, call)
        return call


ops = _Operators()


def run_scripts(
    scripts: list[int], starts: list[int], grads: list[Any], written: list[Any], numbers: list[Any]
) -> None:
    """Runs a script for each gradient, on the next arrays in `written`.

    `starts` says where each one's numbers begin, since several may share them.
    """
    try:
        _update_parameters(scripts, starts, grads, written, *numbers)
        return
    except (ArgumentError, ArgumentTypeError):
        pass  # Arrays may overlap, or be on several devices. Any other fault is raised again below.
    for calls, arrays, own_numbers in _each_update(scripts, starts, grads, written, numbers):
        for call in calls:
            out = {} if call.out is None else {"out": arrays[call.out]}
            args = call.arguments(arrays, own_numbers)
            arrays.append(getattr(_F, call.name)(*args, **out, **dict(call.attributes)))


def _each_update(
    scripts: Sequence[int], starts: Sequence[int], grads: Any, written: Any, numbers: Any
) -> Iterator[tuple[Sequence[_Call], list[Any], Iterator[Any]]]:
    remaining = iter(written)
    for position, start, grad in zip(scripts, starts, grads, strict=True):
        script = _scripts[position]
        yield script.calls, [grad, *islice(remaining, script.written)], iter(numbers[start:])


def _rule(scripts: Any, starts: Any, grads: Any, written: _Targets, *numbers: Operand) -> Plan:
    arrays, context = [*grads, *written], grads[0].context
    if any(each.overlap != DISJOINT for each in arrays):
        raise ArgumentError("the arrays overlap")
    # A temporary array has a slot of its own here, and is given its scratch by the kernel.
    temporaries = count(_core.FIRST_ARRAY_SLOT + len(arrays))
    updates = []
    for calls, specs, own_numbers in _each_update(scripts, starts, grads, written, numbers):
        plans = []
        for call in calls:
            args = call.arguments(specs, own_numbers)
            plan = plan_of(OPERATORS[call.name], *args, **dict(call.attributes))
            assert plan.kernel
            assert not plan.guards
            (output,) = plan.outputs
            out = plan.into if call.out is None else specs[call.out]
            if out and (out.shape, out.dtype) != output:
                raise ArgumentError("a result does not fit its target")
            specs.append(out or output.as_spec(context, next(temporaries)))
            plans.append((plan, specs[-1]))
        updates.append(plans)
    inputs = (each for plans in updates for plan, _ in plans for each in plan.inputs)
    scalars = [*dict.fromkeys(s for s in inputs if type(s) is Scalar and type(s.source) is Number)]
    kernel = partial(_emit, updates, scalars, arrays)
    return Plan([*scalars, *arrays], [], _no_reference, kernel, Writes.ELEMENTWISE, updates=written)


def _emit(
    updates: list[Any], scalars: list[Scalar], arrays: list[Spec], steps: Steps, *specs: Spec
) -> None:
    cells = dict(zip(scalars, specs, strict=False))
    places = {each.slot: each for each in arrays}

    def place(item: Any) -> Spec:
        if isinstance(item, Scalar):
            return cells.get(item) or steps.constant(*item)
        return places[item.slot].view(item.shape, item.strides, item.offset)

    for plans in updates:
        with steps.scratch_scope():
            for plan, out in plans:
                if out.slot not in places:
                    places[out.slot] = steps.scratch(out.shape, out.dtype)
                inputs, outputs = [*map(place, plan.inputs)], [*map(place, (out, *plan.updates))]
                steps.emit(plan.kernel, plan.writes, inputs, outputs)


def _no_reference(*args: Any) -> NoReturn:
    raise AssertionError("debug mode checks each call by itself, and so runs no script")


_update_parameters = bind(Operator("update", _rule, tuple, "", takes_out=False), nd.NDArray)
