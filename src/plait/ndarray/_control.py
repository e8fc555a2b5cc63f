"""The functions of `nd.contrib` whose control flow depends on Python code or on values."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from plait.arrays._array import NDArray
from plait.arrays._host import copy_from_host
from plait.autograd._graph import F
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError
from plait.ops.core import attributes
from plait.ops.core.dtypes import int64

Nest = Any
"""An array, or a list or tuple of nests."""


def foreach(body: Callable[[Nest, Nest], Any], data: Nest, init_states: Nest) -> tuple[Nest, Nest]:
    """Run `output, states = body(step, states)` for each step along axis 0 of `data`.

    Returns the outputs, stacked, and the last states. Each may be an array or nested lists of them.
    """
    sequences = _leaves(data, "foreach: data")
    _leaves(init_states, "foreach: init_states")
    lengths = {each.shape[:1] for each in sequences}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise ArgumentError(
            "foreach: data must be arrays of one length above 0, "
            f"but the shapes are {[each.shape for each in sequences]}"
        )
    outputs, states = [], init_states
    for step in zip(*sequences, strict=True):
        output, states = _output_and_state(
            body(_unflatten(data, iter(step)), states), "foreach: body"
        )
        outputs.append(output)
    return _stack_outputs(outputs, len(outputs), "foreach"), states


def while_loop(
    cond: Callable[..., Any], func: Callable[..., Any], loop_vars: Nest, max_iterations: Any = None
) -> tuple[Nest, Nest]:
    """Run `output, loop_vars = func(*loop_vars)` while `cond(*loop_vars)`, which is waited for.

    Returns the outputs, stacked and padded with zeros to `max_iterations`, and the last variables.
    """
    limit = attributes.integer("while_loop: max_iterations", max_iterations, lowest=0)
    count = len(_leaves(loop_vars, "while_loop: loop_vars"))
    is_single = isinstance(loop_vars, NDArray)
    variables, outputs = [loop_vars] if is_single else loop_vars, list[Nest]()
    while len(outputs) < limit and cond(*variables):
        output, returned = _output_and_state(func(*variables), "while_loop: func")
        found = _leaves(returned, "while_loop: the variables from func")
        if len(found) != count:
            raise ArgumentError(f"while_loop: func gave {len(found)} variables, not {count}")
        variables = type(variables)(_unflatten(variables, iter(found)))
        outputs.append(output)
    return _stack_outputs(outputs, limit, "while_loop"), variables[0] if is_single else variables


def cond(pred: NDArray, then_func: Callable[[], Any], else_func: Callable[[], Any]) -> Any:
    """Wait for the one element of `pred`. Return `else_func()` if it is 0, or `then_func()`."""
    return then_func() if pred else else_func()


def boolean_mask(
    data: NDArray, index: NDArray, axis: Any = 0, *, out: Any = None, name: Any = None
) -> Any:
    """The slices of `data` along `axis` for which the vector `index` is not 0.

    `index` decides the shape of the result, so it is waited for.
    """
    try:
        for label, given in (("data", data), ("index", index)):
            if not isinstance(given, NDArray):
                raise attributes.wrong_type(label, "an array", given)
        axis = attributes.axis_of(data.shape, axis)
        if index.shape != (data.shape[axis],):
            raise ArgumentError(f"index must have shape {(data.shape[axis],)}, not {index.shape}")
    except PlaitError as error:
        raise type(error)(f"boolean_mask: {error}") from None
    kept = copy_from_host("boolean_mask", index.asnumpy().nonzero()[0], int64, data.context)
    return F.take(data, kept, axis, out=out)


def _output_and_state(returned: Any, what: str) -> tuple[Nest, Nest]:
    if not isinstance(returned, list | tuple) or len(returned) != 2:
        raise ArgumentTypeError(f"{what} must return two things, its output and its new state")
    output, state = returned
    return [] if output is None else output, state


def _leaves(nest: Nest, what: str) -> list[NDArray]:
    if isinstance(nest, NDArray):
        return [nest]
    if not isinstance(nest, list | tuple):
        raise attributes.wrong_type(what, "an array, or nested lists of arrays", nest)
    return [leaf for item in nest for leaf in _leaves(item, what)]


def _unflatten(like: Nest, leaves: Iterator[Any]) -> Nest:
    return (
        next(leaves) if isinstance(like, NDArray) else [_unflatten(item, leaves) for item in like]
    )


def _stack_outputs(outputs: Sequence[Nest], length: int, name: str) -> Nest:
    steps = [_leaves(output, f"{name}: the output") for output in outputs]
    if len(set(map(len, steps))) > 1:
        raise ArgumentError(f"{name}: every step must give the same number of outputs")

    def stack(parts: Sequence[NDArray]) -> Any:
        stacked = F.stack(*parts)
        if len(parts) == length:
            return stacked
        unused = F.zeros((length - len(parts), *parts[0].shape), stacked.context, stacked.dtype)
        return F.concat(stacked, unused, dim=0)

    return _unflatten(outputs[0], map(stack, zip(*steps, strict=True))) if outputs else []
