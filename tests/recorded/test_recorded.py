"""Values, gradients and parameters against a recording of MXNet 1.9.1. See record.py."""

import inspect
import json
import re
from collections import defaultdict
from functools import cache
from operator import attrgetter

import numpy as np
import pytest
from ops.test_conformance import each
from recorded import window_sweep
from recorded.evaluate import cases_of, evaluate, families, results_file

import plait as mx
from plait import _core, _mxnet, nd
from plait.ops.core.declaration import ND, operators_of

# Relative to an array's largest element. Both sides round, in their own orders.
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-6}

ADDED_PARAMETERS = {name: {"dtype"} for name in ("argmax", "argmin", "argmax_channel")}

# These say where a result goes or how it is computed, and do not change what it is.
WITHOUT_EFFECT = {
    *("out", "name", "ctx", "context", "stype", "forward_stype", "num_args", "infer_range"),
    *("workspace", "cudnn_off", "cudnn_tune", "lazy_update", "sparse_grad"),
}


def spellings_in_mxnet(operator):
    paths = (f"nd.{spelling}".rpartition(".") for spelling in operator.spellings.split())
    return {
        f"{owner}.{name}"
        for owner, _, name in paths
        if _mxnet._mxnet_has(owner.replace("nd", "plait.ndarray", 1), name)
    }


IN_MXNET = [operator for operator in operators_of(ND) if spellings_in_mxnet(operator)]


def recording_of(family):
    return json.loads(results_file(family).read_text())


def check_case(case, recorded):
    found = evaluate(mx, case, with_gradients="gradients" in recorded)
    for kind, arrays in found.items():
        expected = recorded.get(kind, [])
        forms = [[array.dtype.name, list(array.shape)] for array in arrays]
        assert forms == [entry[:2] for entry in expected], f"{kind} of {case}"
        for array, (dtype, shape, values) in zip(arrays, expected, strict=True):
            wanted = np.array(values, dtype).reshape(shape).astype(np.float64)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(
                array.astype(np.float64),
                wanted,
                rtol=0,
                atol=TOLERANCES.get(dtype, 0) * max(scale, 0.1),
                err_msg=f"{kind} of {case}",
            )


@pytest.mark.parametrize("family", families())
def test_results_and_gradients_are_mxnets(family):
    recording = recording_of(family)
    assert [*recording] == ["parameters", *cases_of(family)], (
        f"run `make record-mxnet FAMILIES={family}`"
    )
    for case in cases_of(family):
        check_case(case, recording[case])


@pytest.mark.parametrize("family", families())
def test_parameters_are_mxnets_in_its_order(family):
    for spelling, theirs in recording_of(family)["parameters"].items():
        ours = inspect.signature(attrgetter(spelling)(nd)).parameters
        assert set(theirs) <= set(ours), spelling
        positional = [name for name in theirs if name not in ("out", "name")]
        own = [name for name in ours if name not in ("out", "name")]
        assert own[: len(positional)] == positional, spelling


def test_sliding_windows_refuse_what_mxnet_refuses_and_agree_otherwise():
    recorded = json.loads(window_sweep.RESULTS.read_text())
    for (name, size, options), theirs in zip(window_sweep.cases(), recorded, strict=True):
        ours, case = window_sweep.outcome(mx, name, size, options), f"{name} of {size}, {options}"
        # The two further refusals that docs/mxnet.md lists.
        has_wide_pad = options.get("pool_type") == "avg" and options["pad"] >= options["kernel"]
        if theirs is None or theirs[0] == 0 or has_wide_pad:
            assert ours is None, case
        else:
            assert ours == pytest.approx(theirs, rel=TOLERANCES["float32"]), case


def test_a_wrong_value_or_gradient_is_caught():
    case = "nd.exp(x(2, 3))"
    for kind in ("results", "gradients"):
        recorded = recording_of("elementwise")[case]
        recorded[kind][0][2][0] += 1e-3
        with pytest.raises(AssertionError, match=kind):
            check_case(case, recorded)


@cache
def uses():
    """For each operator, the parameters that the cases pass, and "gradient" if one asks for it."""
    found = defaultdict(set)

    def noting(function):
        def call(*args, **kwargs):
            used = found[function._operator.name]
            used |= {*inspect.signature(function).bind(*args, **kwargs).arguments}
            for item in (*args, *kwargs.values()):
                for array in item if isinstance(item, list | tuple) else [item]:
                    if isinstance(array, nd.NDArray):
                        used.add("gradient" if array._origin else "array")
            return function(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner in (nd, nd.contrib, nd.image, nd.linalg, nd.random, nd.NDArray):
            for name, function in list(vars(owner).items()):
                if isinstance(function, _core.Function) and hasattr(function, "_operator"):
                    patch.setattr(owner, name, noting(function))
        for case in all_cases().splitlines():
            evaluate(mx, case, with_gradients=False)
    return found


@cache
def all_cases():
    return "\n".join(case for family in families() for case in cases_of(family))


def test_mxnets_operators_are_told_from_plaits_own():
    recorded = {name for family in families() for name in recording_of(family)["parameters"]}
    for operator in operators_of(ND):
        known = {f"nd.{name}" for name in recorded.intersection(operator.spellings.split())}
        assert known <= spellings_in_mxnet(operator)
    assert "gather" not in {operator.name for operator in IN_MXNET}


@each(IN_MXNET)
def test_the_recording_covers_the_operator(operator):
    calls = set(re.findall(r"(?:\bnd)?\.[\w.]+(?=\()", all_cases()))
    remedy = "in tests/recorded/cases/, and run `make record-mxnet`"
    uncalled = spellings_in_mxnet(operator) - calls
    assert not uncalled, f"Call {sorted(uncalled)} {remedy}"
    used = uses()[operator.name] | ADDED_PARAMETERS.get(operator.name, set())
    unused = set(inspect.signature(operator.rule).parameters) - WITHOUT_EFFECT - used
    assert not unused, f"Pass {sorted(unused)} to {operator.name} {remedy}"
    assert "gradient" in used or "array" not in used or not operator.true_gradient, (
        f"Pass {operator.name} an array that has a gradient, such as x(2, 3), {remedy}"
    )
