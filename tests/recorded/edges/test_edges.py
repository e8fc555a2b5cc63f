"""Values and gradients at zero, tiny, large, infinite, tied and singular inputs. See cases.txt."""

import re
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from materialise import mapped
from recorded.edges.sweep import DTYPES, as_list, cases, read_recording

import plait
from plait import _core, autograd, nd
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.samples import Data
from plait.ops.dispatch import binding

CASES = cases()
EPSILONS = 16

# Each name stands for the operator of either face.
NOT_SWEPT = {
    "The result is piecewise constant, so the operator declares no gradient": """
        equal not_equal greater greater_equal less less_equal lesser lesser_equal logical_and
        logical_or logical_xor logical_not isnan isinf isfinite signbit sign ceil trunc round rint
        floor_divide any all count_nonzero argmax argmin argmax_channel argsort searchsorted
        one_hot quantile_positions isclose allclose array_equal
    """,
    "It reads only the shape of its array": """
        empty_like zeros_like ones_like arange_like shape_array size_array imag
    """,
    "It is linear, and only gradients of gradients use it": "read_points roi_sample",
    "It is linear, so its gradient is the same at every value": "centre",
    "It refuses float16, as NumPy does. tests/np/test_linalg_gradients.py has its edges": """
        linalg.inv linalg.det linalg.slogdet linalg.solve linalg.qr linalg.svd linalg.svdvals
    """,
    "It is linear, and complex: tests/np/test_complex.py checks it": "real_part fourier_transform",
    "It is composed of operators that are swept": "RNN CTCLoss moments",
    "It is batch_dot of views": "interleaved_matmul_selfatt_qk interleaved_matmul_selfatt_valatt",
    "It writes in place, with the gradient of a copy": "assign",
    "It divides by 255, and gives float32 whatever the dtype of the samples": "to_tensor",
}

recording = cache(read_recording)


def evaluate(expression, case, sample, dtype):
    """The results, joined into one vector as "value", and the gradient of each variable."""
    face = plait.np if "np." in expression else nd
    variables = {name: face.array(values, dtype=dtype) for name, values in sample.items()}
    for variable in variables.values():
        variable.attach_grad()
    names = {"nd": nd, "np": plait.np, "c": lambda values: nd.array(values, dtype=dtype)}
    with autograd.record():
        results = as_list(eval(expression, names | variables))
    ends = np.cumsum([result.size for result in results])
    heads = zip(np.split(case.head(ends[-1]), ends[:-1]), results, strict=True)
    autograd.backward(results, [face.array(h.reshape(r.shape), dtype=r.dtype) for h, r in heads])
    return {
        "value": np.concatenate([result.asnumpy().ravel() for result in results]),
        **{name: variable.grad.asnumpy().ravel() for name, variable in variables.items()},
    }


def wrong_positions(found, expected, case, scale, is_gradient):
    limits = np.finfo(found.dtype)
    found, expected = found.astype(float), expected.astype(float)
    size = np.where(np.isfinite(expected), abs(expected), 0)
    size = np.maximum(
        size if case.is_elementwise or case.inputs == "selections" else size.max(), scale
    )
    allowed = EPSILONS * float(limits.eps) * np.maximum(size, float(limits.smallest_normal))
    is_right = (found == expected) | (abs(found - expected) <= allowed)
    if_undefined = np.isnan(found) | is_gradient
    return np.flatnonzero(~np.where(np.isnan(expected), if_undefined, is_right))


def mismatches(case, recorded):
    for dtype in DTYPES:
        for sample, answers in zip(case.samples(dtype), recorded[dtype], strict=True):
            wide = {name: values.astype(float) for name, values in sample.items()}
            scale = eval(case.scale, {}, wide)
            for expression in case.ours:
                for name, found in evaluate(expression, case, sample, dtype).items():
                    expected = np.array(answers[name].split(), float).astype(dtype)
                    assert (found.dtype, found.shape) == (dtype, expected.shape), expression
                    for at in wrong_positions(found, expected, case, scale, name != "value"):
                        inputs = [
                            (v[at] if case.is_elementwise else v).tolist() for v in sample.values()
                        ]
                        yield (
                            f"{expression} in {dtype} at {inputs}: "
                            f"{name}[{at}] is {found[at]}, not {expected[at]}"
                        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.inputs}-{case.ours[0]}")
def test_values_and_gradients_match_the_recording(case):
    assert case.key in recording(), "run `make record-pytorch`"
    with np.errstate(all="ignore"):
        wrong = list(mismatches(case, recording()[case.key]))
    assert not wrong, "\n".join(wrong)


def test_a_wrong_gradient_is_caught():
    case = next(case for case in CASES if case.theirs == "x.sigmoid()")
    naive = case._replace(ours=["1 / (1 + nd.exp(-x))"])
    with np.errstate(all="ignore"):
        assert any("is nan, not 0.0" in each for each in mismatches(naive, recording()[case.key]))


@cache
def swept():
    """The names of the operators that the cases call, directly or for their gradients."""
    _core.forget_plans()
    with patch.object(binding, "compile_plan", wraps=binding.compile_plan) as compile_plan:
        for case in CASES:
            for expression in case.ours:
                evaluate(expression, case, case.samples("float32")[0], "float32")
    return {call.args[0].name for call in compile_plan.call_args_list}


def is_swept(operator):
    """It is not enough that another operator's gradient uses a public function."""
    prefix = "np" if operator.name.startswith("np.") else "nd"
    written = re.findall(r"[\w.]+(?=\()", " ".join(each for case in CASES for each in case.ours))
    spellings = {f"{prefix}.{spelling}" for spelling in operator.spellings.split()}
    return bool(spellings.intersection(written)) if spellings else operator.name in swept()


def takes_floats(operator):
    arrays = []
    for sample in operator.samples():
        mapped(sample, Data, arrays.append)
    return any(data.dtype.kind == "f" for data in arrays)


def test_every_differentiable_operator_is_swept_or_has_a_reason():
    differentiable = [op for op in OPERATORS.values() if op.true_gradient and takes_floats(op)]
    excused = {name for names in NOT_SWEPT.values() for name in names.split()}
    missing = {op.name for op in differentiable if not is_swept(op)}
    unexcused = sorted(name for name in missing if name.removeprefix("np.") not in excused)
    assert not unexcused, (
        f"Add {unexcused} to tests/recorded/edges/cases.txt and run `make record-pytorch`, "
        "or give a reason in NOT_SWEPT"
    )
