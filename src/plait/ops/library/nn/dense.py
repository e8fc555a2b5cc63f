"""The fully connected layer."""

import math
from collections.abc import Iterator
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Spec
from plait.ops.library.linalg.products import MatrixStack, matmul_plan
from plait.ops.library.nn.layer_checks import biases, check_shape, float_dtype


def _samples() -> Iterator[Call]:
    for dtype in FLOATS:
        data, weight, bias = (Data(shape, dtype, True) for shape in [(4, 2, 3), (5, 6), (5,)])
        yield call(data, weight, bias, 5)
        yield call(data, weight._replace(shape=(5, 3)), None, 5, no_bias=True, flatten=False)
    for shape, inner in [((0, 3), 3), ((2, 0), 0), ((3,), 1)]:
        yield call(Data(shape, tame=True), Data((2, inner), tame=True), Data((2,), tame=True), 2)


@declare(_samples, name="FullyConnected", epsilons=16)
def fully_connected(
    data: Spec,
    weight: Spec,
    bias: Spec | None = None,
    num_hidden: Any = None,
    no_bias: Any = False,
    flatten: Any = True,
) -> Plan:
    """`dot(data, weight.T) + bias`, with a `weight` of shape (num_hidden, inputs).

    The inputs are all axes of `data` but the first, or with `flatten=False` only the last.
    """
    n = attributes.integer("num_hidden", num_hidden, 0)
    if not data.shape:
        raise ArgumentError("data needs an axis, but has shape ()")
    rows = data.shape[:1] if attributes.flag("flatten", flatten) else data.shape[:-1]
    m, k = math.prod(rows), math.prod(data.shape[len(rows) :])
    check_shape("weight", weight, (n, k), data)
    float_dtype(data, weight, *biases(bias, no_bias, n, data))
    inputs, weights = MatrixStack(data, (m, k)), MatrixStack(weight, (n, k), transposed=True)
    return matmul_plan(inputs, weights, (*rows, n), bias=bias)
