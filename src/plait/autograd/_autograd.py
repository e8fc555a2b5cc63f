"""The public functions of autograd: modes, variables and backward passes."""

from collections.abc import Sequence
from typing import Any

from plait import _core
from plait.arrays._array import NDArray
from plait.autograd._graph import F, Origin, origin_of
from plait.engine._errors import ArgumentError, ArgumentTypeError, AutogradError
from plait.engine._modes import Modes
from plait.ops.core import attributes
from plait.ops.core.gradients import as_class

Arrays = NDArray | Sequence[NDArray]
HeadGradients = NDArray | Sequence[NDArray | None] | None

GRAD_REQS = ("write", "add", "null")

_UNRECORDED = {training: Modes(recording=False, training=training) for training in (False, True)}


def record(train_mode: bool = True) -> Modes:
    """In this block, operators are recorded for `backward`, and are in training."""
    return Modes(recording=True, training=bool(train_mode))


def pause(train_mode: bool = False) -> Modes:
    """In this block, operators are neither recorded nor in training."""
    return Modes(recording=False, training=bool(train_mode))


def train_mode() -> Modes:
    """In this block, operators such as `Dropout` act as in training, recorded or not."""
    return Modes(training=True)


def predict_mode() -> Modes:
    """In this block, operators such as `Dropout` act as in prediction, recorded or not."""
    return Modes(training=False)


def is_recording() -> bool:
    """Whether operators are being recorded."""
    return _core.is_recording()


def is_training() -> bool:
    """Whether operators act as in training."""
    return _core.is_training()


def set_recording(is_recording: bool) -> bool:
    """Turn recording on or off for this thread or asyncio task. Returns what it was."""
    previous = _core.is_recording()
    _core.set_recording(bool(is_recording))
    return previous


def set_training(train_mode: bool) -> bool:
    """Turn training on or off for this thread or asyncio task. Returns what it was."""
    previous = _core.is_training()
    _core.set_training(bool(train_mode))
    return previous


def attach_grad(self: NDArray, grad_req: str = "write", stype: str | None = None) -> None:
    """Make this array a variable, whose gradient `backward` puts in `grad`.

    With `grad_req="write"` each backward pass replaces the gradient, with "add" it adds to it, and
    with "null" it leaves zeros. No gradient flows past a variable to what it was computed from.
    """
    attributes.choice("attach_grad: grad_req", grad_req, GRAD_REQS)
    attributes.check_dense("attach_grad: stype", stype)
    _check_can_vary("attach_grad", self, grad_req)
    _make_leaf(self, F.zeros(self.shape, self.context, self._dtype), grad_req)


def grad_of(self: NDArray) -> NDArray | None:
    """The gradient of a variable, and otherwise None."""
    return _core.autograd.grad_of(self)


def mark_variables(
    variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write"
) -> None:
    """As `attach_grad` for each of `variables`, with the caller's own arrays for the gradients."""
    arrays = _arrays("mark_variables: variables", variables)
    grads = _arrays("mark_variables: gradients", gradients)
    requests: Any = grad_reqs if isinstance(grad_reqs, list | tuple) else [grad_reqs] * len(arrays)
    if not len(arrays) == len(grads) == len(requests):
        raise ArgumentError(
            f"mark_variables: there are {len(arrays)} variables, {len(grads)} gradients and "
            f"{len(requests)} grad_reqs"
        )
    for array, grad, request in zip(arrays, grads, requests, strict=True):
        _check_shape("mark_variables: a gradient", grad, "variable", array)
        attributes.choice("mark_variables: each of grad_reqs", request, GRAD_REQS)
        _check_can_vary("mark_variables", array, request)
    for array, grad, request in zip(arrays, grads, requests, strict=True):
        _make_leaf(array, grad, request)


def _check_can_vary(function: str, array: _core.Array, grad_req: str) -> None:
    """`nd` follows MXNet, which lets an array of integers be a variable."""
    if array._dtype.kind in "biu" and grad_req != "null" and not isinstance(array, NDArray):
        raise ArgumentTypeError(
            f"{function}: an array of {array._dtype} has no gradient. Use .astype(float)"
        )


def _make_leaf(array: _core.Array, grad: _core.Array, grad_req: str) -> None:
    if array._base is not None:
        array._is_detached = True
    array._origin = _core.autograd.leaf_origin(array, grad, grad_req)


def backward_from(
    self: NDArray,
    out_grad: NDArray | None = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """`autograd.backward` with this array as the head, and `out_grad` as its gradient."""
    if out_grad is not None or (origin := self._origin) is None:
        return backward([self], [out_grad], retain_graph, train_mode)
    with _UNRECORDED[bool(train_mode)]:  # the usual call, which has nothing to check
        return _core.autograd.backward([origin], [None], bool(retain_graph))


MEMBERS = {"attach_grad": attach_grad, "grad": property(grad_of), "backward": backward_from}
"""What autograd adds to an array class."""


def backward(
    heads: Arrays,
    head_grads: HeadGradients = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Compute the gradients of the variables that `heads` were recorded from, into their `grad`.

    A head's own gradient is all ones unless given. The pass releases the graph, unless
    `retain_graph` is set. It waits for nothing.
    """
    origins, given = _heads("backward", heads, head_grads)
    with _UNRECORDED[bool(train_mode)]:
        _core.autograd.backward(origins, given, bool(retain_graph))


def grad(
    heads: Arrays,
    variables: Arrays,
    head_grads: HeadGradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """The gradients of `heads` for each of `variables`, as a list. Their `grad` is left alone.

    With `create_graph` this pass is recorded too, so that its results can be differentiated, and
    `retain_graph` is then the default.
    """
    head_origins, given = _heads("grad", heads, head_grads)
    arrays = _arrays("grad: variables", variables)
    origins = [origin for origin in map(origin_of, arrays) if origin]
    if len(origins) < len(arrays):
        raise AutogradError("grad: call attach_grad on each variable before recording")

    with Modes(recording=bool(create_graph), training=bool(train_mode)):
        found = _core.autograd.gradients(head_origins, given, origins)
        in_use = {head._storage for head in given if head is not None}
        results = []
        for array, gradient in zip(arrays, found, strict=True):
            if gradient is None:
                gradient = F.zeros_like(array)
            elif gradient._storage in in_use or gradient._version:
                # An array that was written in place would report a failure only once.
                gradient = F.copy(gradient)
            if create_graph and not origin_of(gradient):  # a constant, whose gradient is zero
                gradient = gradient + F.zeros_like(array)
            in_use.add(gradient._storage)
            results.append(as_class(gradient, type(array)))
    if not (create_graph if retain_graph is None else retain_graph):
        _core.autograd.release_graph(head_origins)
    return results


def _arrays(what: str, given: Any) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not isinstance(item, _core.Array):
            raise attributes.wrong_type(what, "an array or a list of arrays", item)
    return items


def _check_shape(what: str, gradient: _core.Array, owner: str, array: _core.Array) -> None:
    if gradient.shape != array.shape:
        raise ArgumentError(
            f"{what} has shape {gradient.shape}, but its {owner} has shape {array.shape}"
        )


def _heads(name: str, heads: Any, head_grads: Any) -> tuple[list[Origin], list[Any]]:
    """Returns the origins of the heads, and for each its given gradient or None."""
    arrays = _arrays(f"{name}: heads", heads)
    given = list(head_grads) if isinstance(head_grads, list | tuple) else [head_grads]
    if head_grads is None:
        given *= len(arrays)
    if not arrays or len(given) != len(arrays):
        raise ArgumentError(f"{name}: there are {len(arrays)} heads and {len(given)} gradients")
    for at, (array, gradient) in enumerate(zip(arrays, given, strict=True)):
        if array._origin is None:
            raise AutogradError(
                f"{name}: the head was not recorded. Compute it inside `with autograd.record():`, "
                "from arrays on which attach_grad was called"
            )
        if gradient is not None:
            if not isinstance(gradient, _core.Array):
                raise attributes.wrong_type(f"{name}: a head gradient", "an array", gradient)
            _check_shape(f"{name}: a head gradient", gradient, "head", array)
            given[at] = as_class(gradient, NDArray)
    return [array._origin for array in arrays], given
