"""Operators written in Python: subclass `CustomOp` and `CustomOpProp`, and `register` the latter.

`nd.Custom(..., op_type=name)` and `sym.Custom` then call them. They run in the calling thread.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

from plait import _mxnet, autograd
from plait import ndarray as nd
from plait.engine._context import current_context
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ndarray import NDArray

__all__ = ["CustomOp", "CustomOpProp", "register"]


class CustomOp:
    """The computation. Each method stores its results with `assign`."""

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        """Computes `out_data` from `in_data`."""

    def backward(
        self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any
    ) -> None:
        """Computes `in_grad`, which starts as zeros."""

    def assign(self, dst: NDArray, req: str, src: Any) -> None:
        """Writes `src` to `dst`, adds it, or does nothing, as `req` asks."""
        if req == "add":
            dst[:] = dst + (nd.array(src, dst.context, dst.dtype) if np.ndim(src) else src)
        elif req != "null":
            dst[:] = src


class CustomOpProp:
    """The description. Its constructor gets the call's attributes, as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        return []

    def infer_shape(self, in_shape: Any) -> Any:
        """The shapes of the arguments, of the outputs and of the auxiliary states."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: Any) -> Any:
        """The same for dtypes."""
        outputs, states = self.list_outputs(), self.list_auxiliary_states()
        return in_type, [in_type[0]] * len(outputs), [in_type[0]] * len(states)

    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> CustomOp:
        return CustomOp()


_Prop = TypeVar("_Prop", bound=type[CustomOpProp])
_REGISTERED: dict[str, Callable[..., CustomOpProp]] = {}


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """A class decorator that makes a `CustomOpProp` known as `op_type=reg_name`."""

    def add(kind: _Prop) -> _Prop:
        _REGISTERED[reg_name] = kind
        vars(nd)["Custom"] = _custom  # `nd` cannot import this module
        return kind

    return add


def _describe(op_type: str | None = None, **attributes: Any) -> CustomOpProp:
    if op_type not in _REGISTERED:
        raise ArgumentError(
            f"no custom operator is registered as {op_type!r}. Call mx.operator.register first"
        )
    return _REGISTERED[op_type](**{key: str(value) for key, value in attributes.items()})


def _custom(*arrays: NDArray, name: str | None = None, out: Any = None, **keywords: Any) -> Any:
    """Calls the operator that was registered as `op_type`."""
    named = {key: keywords.pop(key) for key in [*keywords] if isinstance(keywords[key], NDArray)}
    prop = _describe(**keywords)
    names = [*prop.list_arguments(), *prop.list_auxiliary_states()]
    if len(arrays) > len(names) or set(named) != set(names[len(arrays) :]):
        raise ArgumentTypeError(f"Custom: {keywords['op_type']} takes the arrays {names}")
    inputs = [*arrays, *(named[key] for key in names[len(arrays) :])]
    count = len(prop.list_arguments())
    results = list(_Call(prop, inputs[count:])(*inputs[:count]))
    if out is not None:
        targets = [out] if isinstance(out, NDArray) else out
        results = [each.copyto(target) for each, target in zip(results, targets, strict=True)]
    return results[0] if len(results) == 1 else results


class _Kept:
    """An executor's operators, which can keep state from one pass to the next, as in MXNet.

    Every pass calls them in the same order. A call outside an executor gets a new operator.
    """

    def __init__(self) -> None:
        self._operators: list[CustomOp] = []
        self._calls = 0

    @contextmanager
    def one_pass(self) -> Iterator[None]:
        self._calls, token = 0, _KEPT.set(self)
        try:
            yield
        finally:
            _KEPT.reset(token)

    def next_operator(self, create: Callable[[], CustomOp]) -> CustomOp:
        if self._calls == len(self._operators):
            self._operators.append(create())
        self._calls += 1
        return self._operators[self._calls - 1]


_KEPT: ContextVar[_Kept | None] = ContextVar("kept operators", default=None)


class _Call(autograd.Function):
    def __init__(self, prop: CustomOpProp, states: list[NDArray]) -> None:
        self.prop, self.states = prop, states

    def forward(self, *inputs: NDArray) -> Sequence[NDArray]:
        shapes, dtypes = [list(each.shape) for each in inputs], [each.dtype for each in inputs]
        self.context = inputs[0].context if inputs else current_context()
        layouts = zip(
            self.prop.infer_shape(shapes)[1], self.prop.infer_type(dtypes)[1], strict=True
        )
        outputs = [nd.zeros(tuple(shape), self.context, dtype) for shape, dtype in layouts]
        create = partial(self.prop.create_operator, self.context, shapes, dtypes)
        kept = _KEPT.get() or _Kept()
        with self.context, _Kept().one_pass():  # the operators that it calls are not the executor's
            self.operator = kept.next_operator(create)
            self.operator.forward(
                is_train=autograd.is_training(),
                req=["write"] * len(outputs),
                in_data=list(inputs),
                out_data=outputs,
                aux=self.states,
            )
        self.save_for_backward(*inputs, *outputs)
        return outputs

    def backward(self, *output_grads: NDArray) -> list[NDArray]:
        saved, count = list(self.saved_tensors), len(self.saved_tensors) - len(output_grads)
        grads = [nd.zeros_like(each) for each in saved[:count]]
        with self.context:
            self.operator.backward(
                req=["write"] * count,
                out_grad=list(output_grads),
                in_data=saved[:count],
                out_data=saved[count:],
                in_grad=grads,
                aux=self.states,
            )
        return grads


__getattr__ = _mxnet.module_getattr(__name__)
