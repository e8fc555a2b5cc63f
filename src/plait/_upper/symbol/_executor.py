"""A graph that is bound to arrays, with its gradients from autograd."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from plait import autograd
from plait import ndarray as nd
from plait._upper.operator import _Kept
from plait._upper.symbol._evaluation import Program
from plait._upper.symbol._graph import Entry, nodes_of, output_name, variables_of
from plait._upper.symbol._shapes import Inference
from plait.context import Context
from plait.engine._errors import ArgumentError, ArgumentTypeError, AutogradError
from plait.ndarray import NDArray
from plait.ops.core.attributes import choice
from plait.ops.core.specs import Output


def by_name(what: str, names: Sequence[str], given: Any) -> dict[str, Any]:
    """Values for some of `names`, which are given as a dict, or as a list with one for each."""
    if given is None or isinstance(given, Mapping):
        return {name: given[name] for name in names if given and given.get(name) is not None}
    if not isinstance(given, list | tuple) or len(given) != len(names):
        raise ArgumentError(f"{what} must be a dict, or a list with an item for each of {names}")
    return {name: each for name, each in zip(names, given, strict=True) if each is not None}


def requests_of(names: Sequence[str], grad_req: Any) -> dict[str, str]:
    given = by_name(
        "grad_req", names, [grad_req] * len(names) if type(grad_req) is str else grad_req
    )
    return {n: choice("grad_req", given.get(n, "null"), ("write", "add", "null")) for n in names}


def layouts_of(
    heads: Sequence[Entry], shapes: Mapping[str, Any], dtypes: Mapping[str, Any]
) -> dict[str, Output]:
    """The shape and dtype of every variable, given those of some."""
    nodes = nodes_of(heads)
    variables = {node.name: (node, 0) for node in nodes if not node.operator}
    if unknown := sorted({*shapes, *dtypes} - variables.keys()):
        raise ArgumentError(f"the symbol has no input {unknown[0]!r}, only {list(variables)}")
    layouts = Inference(nodes, shapes, dtypes).layouts
    if missing := [name for name, entry in variables.items() if entry not in layouts]:
        raise ArgumentError(f"the shapes of {missing} do not follow from {dict(shapes)}")
    return {name: layouts[entry] for name, entry in variables.items()}


class Executor:
    """Made by `Symbol.bind` and `simple_bind`. Each pass overwrites `outputs` or `grad_arrays`."""

    __module__ = "plait.executor"

    def __init__(
        self,
        heads: Sequence[Entry],
        ctx: Context,
        args: Any,
        args_grad: Any,
        grad_req: Any,
        aux_states: Any,
        program: Program | None = None,
    ) -> None:
        if not isinstance(ctx, Context):
            raise ArgumentTypeError(f"bind: ctx must be a Context, not {ctx!r}")
        nodes = nodes_of(heads)
        arguments, states = variables_of(nodes)
        if repeated := [name for name, count in Counter(arguments + states).items() if count > 1]:
            raise ArgumentError(f"bind: more than one variable is named {repeated[0]!r}")
        self._heads, self._context = heads, ctx
        self.arg_dict = self._arrays("args", arguments, args)
        self.aux_dict = self._arrays("aux_states", states, aux_states or None)
        grads = by_name("args_grad", arguments, args_grad)
        grads = self._arrays("args_grad", list(grads), grads)
        self.grad_dict: dict[str, Any] = dict.fromkeys(arguments) | grads
        self.arg_arrays, self.aux_arrays = [*self.arg_dict.values()], [*self.aux_dict.values()]
        self.grad_arrays = [*self.grad_dict.values()]
        requests = requests_of(arguments, grad_req)
        self._requests = {name: requests[name] for name in grads if requests[name] != "null"}
        self._program = program or Program(heads, arguments + states)

        # Aliases, so that the caller's own arrays do not become variables of autograd.
        inputs = {name: each.detach() for name, each in (self.arg_dict | self.aux_dict).items()}
        self._inputs, self._leaves = [*inputs.values()], [inputs[name] for name in self._requests]
        if self._leaves:
            targets = [grads[name] for name in self._requests]
            autograd.mark_variables(self._leaves, targets, [*self._requests.values()])
        self._recorded: list[NDArray] | None = None
        self._has_run = False
        self._custom_operators = _Kept()

        shapes = {name: each.shape for name, each in inputs.items()}
        found = Inference(
            nodes, shapes, {name: each.dtype for name, each in inputs.items()}
        ).layouts
        if unknown := [node for node in nodes if (node, 0) not in found]:
            raise ArgumentError(f"bind: no shape of {unknown[0]} follows from {shapes}")
        self.outputs = [nd.zeros(found[head].shape, ctx, found[head].dtype) for head in heads]

    def _arrays(self, what: str, names: Sequence[str], given: Any) -> dict[str, Any]:
        arrays = by_name(f"bind: {what}", names, given)
        for name in names:
            if not isinstance(array := arrays.get(name), NDArray):
                raise ArgumentTypeError(f"bind: {what} needs an NDArray for {name!r}")
            if array.context != self._context:
                raise ArgumentError(f"bind: {name!r} is on {array.context}, not {self._context}")
        return arrays

    @property
    def output_dict(self) -> dict[str, NDArray]:
        return dict(zip(map(output_name, self._heads), self.outputs, strict=True))

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copies `kwargs` into the arguments of those names, and computes `outputs`."""
        self._recorded = None
        for name, value in kwargs.items():
            if name not in self.arg_dict:
                raise ArgumentTypeError(f"forward: the symbol has no argument {name!r}")
            copy_into(self.arg_dict[name], value, name)
        results = self._run(records=bool(is_train and self._leaves), is_train=is_train)
        with autograd.pause():
            for at, result in enumerate(results):
                if result.shape == self.outputs[at].shape:
                    result.copyto(self.outputs[at])
                else:  # its size depends on values
                    self.outputs[at] = result.copy()
        self._has_run = True
        return self.outputs

    def _run(self, records: bool, is_train: bool) -> list[NDArray]:
        mode = autograd.record(is_train) if records else autograd.pause(is_train)
        with self._context, mode, self._custom_operators.one_pass():
            results = self._program(self._inputs)
        self._recorded = results if records else None
        return results

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Computes `grad_arrays`. An output's own gradient is all ones, unless it is given."""
        if not self._has_run:
            raise AutogradError("backward: call forward first")
        if not self._leaves:
            return
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads[name] for name in self.output_dict]
        given = [out_grads] if isinstance(out_grads, NDArray) else list(out_grads or ())
        if len(given) > len(self.outputs):
            raise ArgumentError(f"backward: {len(given)} gradients for {len(self.outputs)} outputs")
        given = [each if each is None else each.as_in_context(self._context) for each in given]
        given += [None] * (len(self.outputs) - len(given))
        results = self._recorded or self._run(records=True, is_train=False)
        live = [at for at, result in enumerate(results) if result._origin is not None]
        with autograd.pause():
            for name, request in self._requests.items():
                if request == "write":  # autograd leaves alone a gradient that it does not reach
                    nd.zeros_like(self.grad_dict[name], out=self.grad_dict[name])
        if live:
            heads, head_grads = [results[at] for at in live], [given[at] for at in live]
            autograd.backward(heads, head_grads, retain_graph=True, train_mode=is_train)

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copies arrays into the arguments and auxiliary states of the same names."""
        for targets, params in ((self.arg_dict, arg_params), (self.aux_dict, aux_params or {})):
            for name, array in params.items():
                if name in targets:
                    copy_into(targets[name], array, name)
                elif not allow_extra_params:
                    raise ArgumentError(f"copy_params_from: the symbol has no {name!r}")

    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any
    ) -> "Executor":
        """An executor for inputs of other shapes. It shares the arrays that are large enough."""
        arrays, grads = self.arg_dict | self.aux_dict, dict(self.grad_dict)
        dtypes = {name: each.dtype for name, each in arrays.items()}
        for name, (shape, dtype) in layouts_of(self._heads, kwargs, dtypes).items():
            if shape != (old := arrays[name]).shape:
                if name not in kwargs and not partial_shaping:
                    raise ArgumentError(
                        f"reshape: {name!r} would change. Pass partial_shaping=True"
                    )
                arrays[name] = nd.zeros(shape, self._context, dtype)
                if arrays[name].size <= old.size:
                    arrays[name] = old.reshape(-1)[: arrays[name].size].reshape(shape)
                elif not allow_up_sizing:
                    raise ArgumentError(f"reshape: {name!r} would grow. Pass allow_up_sizing=True")
                if grads.get(name) is not None:
                    grads[name] = nd.zeros_like(arrays[name])
        return Executor(
            self._heads, self._context, arrays, grads, self._requests, arrays, self._program
        )


def copy_into(target: NDArray, value: Any, name: str) -> None:
    """Copies from any device or from NumPy, and converts the dtype, but never broadcasts."""
    if not isinstance(value, NDArray):
        value = nd.array(value, dtype=target.dtype)
    if value.shape != target.shape:
        raise ArgumentError(f"{name!r} must have shape {target.shape}, not {value.shape}")
    with autograd.pause():
        value.astype(target.dtype, copy=False).copyto(target)
