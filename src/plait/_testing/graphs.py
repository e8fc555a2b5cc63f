"""Checks of symbols, blocks and optimizers, which use only their public methods.

A `location` has a value for each of a symbol's arguments, as a list or by name.
"""

# ruff: noqa: NPY002

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import autograd
from plait import ndarray as nd
from plait._testing.arrays import (
    assert_almost_equal,
    compare_ndarray_tuple,
    default_numeric_eps,
    rand_ndarray,
)
from plait.context import Context, current_context
from plait.engine._errors import ArgumentError
from plait.ops.core.attributes import check_dense

Tolerance = float | None


def _by_name(names: Sequence[str], given: Any) -> dict[str, Any]:
    if isinstance(given, str):
        return dict.fromkeys(names, given)
    if given is not None and not isinstance(given, Mapping) and len(given) > len(names):
        raise ArgumentError(f"{len(given)} values are given for {names}")
    found = dict(given if isinstance(given, Mapping) else zip(names, given or (), strict=False))
    if not found.keys() <= set(names):
        raise ArgumentError(f"values are given for {[*found]}, but the symbol has {names}")
    return found


def _arrays(names: Sequence[str], given: Any, ctx: Context, dtype: Any) -> dict[str, Any]:
    """Copies on `ctx`. An NDArray keeps its dtype, as every array does with "asnumpy"."""
    return {
        name: nd.array(
            x, ctx, x.dtype if isinstance(x, nd.NDArray) or dtype == "asnumpy" else dtype
        )
        for name, x in _by_name(names, given).items()
    }


def _bind(sym: Any, location: Any, states: Any, ctx: Any, dtype: Any, requests: Any = None) -> Any:
    """Each gradient starts as ones, so that a check notices one that is not written."""
    ctx, names = ctx or current_context(), sym.list_arguments()
    args, requests = _arrays(names, location, ctx, dtype), _by_name(names, requests)
    grads = {name: nd.ones_like(args[name]) for name in requests if requests[name] != "null"}
    return sym.bind(
        ctx, args, grads, requests, _arrays(sym.list_auxiliary_states(), states, ctx, dtype)
    )


def simple_forward(
    sym: Any, ctx: Context | None = None, is_train: bool = False, **inputs: Any
) -> Any:
    """The outputs for NumPy inputs, in NumPy: one array, or a list of several."""
    outputs = [x.asnumpy() for x in _bind(sym, inputs, None, ctx, np.float32).forward(is_train)]
    return outputs if outputs[1:] else outputs[0]


def check_symbolic_forward(
    sym: Any,
    location: Any,
    expected: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Any = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[nd.NDArray]:
    """Compares the outputs with `expected`, and returns them."""
    outputs = _bind(sym, location, aux_states, ctx, dtype).forward()
    found = dict(zip(sym.list_outputs(), outputs, strict=True))
    for name, wanted in _by_name([*found], expected).items():
        assert_almost_equal(found[name], wanted, rtol, atol, (name, "expected"), equal_nan)
    return list(outputs)


def check_symbolic_backward(
    sym: Any,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Context | None = None,
    grad_stypes: Any = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> dict[str, nd.NDArray]:
    """Compares the arguments' gradients with `expected`, and returns them by name."""
    names = sym.list_arguments()
    for stype in _by_name(names, grad_stypes).values():
        check_dense("check_symbolic_backward: each of grad_stypes", stype)
    requests, expected = _by_name(names, grad_req), _by_name(names, expected)
    requests = {name: requests.get(name, "null") for name in expected}
    executor = _bind(sym, location, aux_states, ctx, dtype, requests)
    executor.forward(is_train=True)
    heads = _arrays(sym.list_outputs(), out_grads, ctx or current_context(), dtype)
    executor.backward([heads[name] for name in sym.list_outputs()] if heads else None)
    grads = {name: grad for name, grad in executor.grad_dict.items() if grad is not None}
    for name, grad in grads.items():
        labels, start = (f"the gradient of {name}", "expected"), int(requests[name] == "add")
        assert_almost_equal(grad - start, expected[name], rtol, atol, labels, equal_nan)
    return grads


def _differences(
    executor: Any, name: str, states: Any, eps: float, is_train: bool, heads: Sequence[Any]
) -> Any:
    """Central differences of the sum of the outputs, each weighted by its head."""
    array = executor.arg_dict[name]
    start = array.asnumpy()
    slopes = np.zeros(start.shape)
    for at in np.ndindex(start.shape):
        for sign in (1, -1):
            moved = start.copy()
            moved[at] += sign * eps / 2
            array[...] = moved
            for state, values in _by_name([*executor.aux_dict], states).items():
                executor.aux_dict[state][...] = values
            pairs = zip(executor.forward(is_train), heads, strict=False)
            slopes[at] += sign * sum(np.sum(x.asnumpy() * head, dtype=float) for x, head in pairs)
    array[...] = start
    return slopes / eps


def numeric_grad(
    executor: Any,
    location: Mapping[str, Any],
    aux_states: Any = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: DTypeLike = np.float32,
) -> dict[str, Any]:
    """For each argument of floats in `location`, finite differences of the first output's sum."""
    for name, values in location.items():
        executor.arg_dict[name][...] = values
    return {
        name: _differences(executor, name, aux_states, eps, use_forward_train, [1]).astype(dtype)
        for name in location
        if np.dtype(executor.arg_dict[name].dtype).kind == "f"
    }


def check_numeric_gradient(
    sym: Any,
    location: Any,
    aux_states: Any = None,
    numeric_eps: Tolerance = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    grad_nodes: Any = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: Any = np.float32,
) -> None:
    """Compares gradients with finite differences, for `grad_nodes` or for every argument."""
    for stype in (grad_stype_dict or {}).values():
        check_dense("check_numeric_gradient: each of grad_stype_dict", stype)
    names = sym.list_arguments() if grad_nodes is None else grad_nodes
    requests = names if isinstance(names, Mapping) else dict.fromkeys(names, "write")
    executor = _bind(sym, location, aux_states, ctx, dtype, requests)
    outputs = executor.forward(is_train=True)
    heads = [np.random.uniform(0.1, 1, x.shape).astype(x.dtype) for x in outputs]
    executor.backward([nd.array(head, outputs[0].context, head.dtype) for head in heads])
    for name, grad in executor.grad_dict.items():
        if grad is not None:
            eps = numeric_eps or default_numeric_eps()[np.dtype(grad.dtype)]
            slopes = _differences(executor, name, aux_states, eps, use_forward_train, heads)
            labels = f"the gradient of {name}", "finite differences"
            assert_almost_equal(grad - int(requests[name] == "add"), slopes, rtol, atol, labels)


def same_symbol_structure(sym1: Any, sym2: Any) -> bool:
    """Whether the graphs have the same operators in the same order."""
    first, second = ([node["op"] for node in json.loads(s.tojson())["nodes"]] for s in (sym1, sym2))
    return first == second


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[Any],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: Tolerance = 1e-4,
    atol: Tolerance = 1e-4,
) -> None:
    """Compares a block's outputs and input gradients before and after `hybridize`."""
    net, runs = net_builder(), []
    net.initialize()
    for active in (False, True):
        net.hybridize(active)
        inputs = [each.copy() for each in data_l]
        for each in inputs if test_grad else ():
            each.attach_grad()
        with autograd.record() if test_grad else autograd.pause():
            output = net(*inputs)
        if test_grad:
            autograd.backward(output)
        runs.append((output, [each.grad for each in inputs]))
    compare_ndarray_tuple(runs[1], runs[0], rtol, atol)
    if numpy_func is not None:
        compare_ndarray_tuple(output, numpy_func(*(x.asnumpy() for x in data_l)), rtol, atol)


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any,
    dtype: DTypeLike,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: Tolerance = 1e-4,
    atol: Tolerance = 1e-5,
    compare_states: bool = True,
) -> None:
    """Compares two optimizers after one update of the same random weights."""
    weight, grad = (rand_ndarray(shape, stype, dtype=dtype) for stype in (w_stype, g_stype))
    runs = []
    for optimizer in (opt1, opt2):
        updated = weight.copy()
        state = optimizer.create_state_multi_precision(0, updated)
        optimizer.update_multi_precision(0, updated, grad.copy(), state)
        runs.append((updated, state if compare_states else None))
    compare_ndarray_tuple(runs[0], runs[1], rtol, atol)


def check_consistency(
    sym: Any,
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    *,
    equal_nan: bool = False,
) -> dict[str, Any]:
    """Runs a symbol, or one of a list, with each set of options for `simple_bind`.

    It compares the outputs and the gradients with those of the most precise run, and returns those.
    """
    symbols = sym if isinstance(sym, list | tuple) else [sym] * len(ctx_list)
    values, runs = {**(arg_params or {}), **(aux_params or {})}, []
    for each, options in zip(symbols, ctx_list, strict=True):
        executor = each.simple_bind(grad_req=grad_req, **options)
        for name, array in executor.arg_dict.items():
            array[...] = values.setdefault(name, np.random.normal(0, scale, array.shape))
        for name, array in executor.aux_dict.items():
            array[...] = values.get(name, 0)
        outputs = executor.forward(is_train=grad_req != "null")
        if grad_req != "null":
            executor.backward(outputs)
        arrays = dict(zip(symbols[0].list_outputs(), outputs, strict=True)) | executor.grad_dict
        runs.append({name: x.asnumpy() for name, x in arrays.items() if x is not None})
    best = max(runs, key=lambda run: next(iter(run.values())).itemsize)
    for run, options in zip(runs, ctx_list, strict=True):
        for name, found in run.items():
            labels = f"{name} with {options}", "the most precise"
            assert_almost_equal(found, best[name], rtol, atol, labels, equal_nan)
    return best
