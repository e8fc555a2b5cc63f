from functools import partial

import pytest
from activation_cases import check_activation

from plait.ops.core.dtypes import FLOATS
from plait.ops.core.steps import ACTIVATIONS


def emit_kernels(steps):
    for name in ACTIVATIONS:
        for dtype in FLOATS:
            data = steps.scratch((9,), dtype)
            steps.activation(name, (data,), data)
            steps.activation(f"{name}_backward", (data, data), data)


def value_and_gradient(device, name, data, head):
    data, head = device.put(data), device.put(head)
    out, gradient = (device.empty(data.shape, data.dtype) for _ in range(2))
    device.steps.activation(name, (data,), out)
    device.steps.activation(f"{name}_backward", (head, data), gradient)
    device.run()
    return device.get(out), device.get(gradient)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_gradient_keep_their_bounds(device, rng, name):
    for dtype in FLOATS:
        check_activation(name, partial(value_and_gradient, device, name), rng, dtype, 1000)
