"""What products emit for cuBLAS, played with NumPy in its place."""

import numpy as np
import pytest

from plait.ops.backends.gpu.commands import Gemm
from plait.ops.core.declaration import plan_of
from plait.ops.core.dtypes import float16, float32
from plait.ops.core.windows import Window
from plait.ops.library.linalg import products
from plait.ops.library.nn import convolution

from .host_device import HostDevice
from .values import assert_same

WINDOW = Window((5,), (2,), (1,), (1,), (0,), (4,))
IMAGES, WEIGHT, OUTPUTS = (2, 3, 5), (6, 3, 2), (2, 6, 4)


def run_product(program, operator, arrays, *attributes):
    """The Gemms and the number of all commands, once the result is known to be the reference's."""
    with HostDevice(program) as device:
        inputs = [device.put(array) for array in arrays]
        plan = plan_of(operator, *inputs, *attributes)
        scales = [np.array(each.source, each.dtype) for each in plan.inputs[len(inputs) :]]
        out = device.empty(*plan.outputs[0])
        plan.kernel(device.steps, *inputs, *map(device.scalar, scales), out)
        emitted = device.run()
        assert_same(device.get(out), plan.reference(np, *arrays, *scales))
    return [command for command in emitted if isinstance(command, Gemm)], len(emitted)


def halves(rng, *shapes):
    """Small integers, whose products and sums are exact."""
    return [rng.integers(-9, 10, shape).astype(float16) for shape in shapes]


def test_a_half_product_is_one_record_with_no_copy(program, rng):
    (gemm,), commands = run_product(program, products.dot, halves(rng, (3, 4), (5, 4)), False, True)
    assert [each.dtype for each in gemm] == [float16] * 3
    assert commands == 1


def test_a_half_product_is_scaled_before_it_can_overflow(program):
    data = np.full((2, 2), 300, float16)
    (gemm,), _ = run_product(program, products.gemm2, [data, data], False, False, 2**-8)
    assert [each.dtype for each in gemm] == [float16, float16, float32]


@pytest.mark.parametrize(
    ("operator", "shapes"),
    [
        (convolution.convolution_forward, (IMAGES, WEIGHT)),
        (convolution.convolution_backward_data, (OUTPUTS, WEIGHT)),
        (convolution.convolution_backward_weight, (IMAGES, OUTPUTS)),
    ],
    ids=["forward", "backward_data", "backward_weight"],
)
def test_a_half_convolution_multiplies_halves_and_adds_in_float32(program, rng, operator, shapes):
    (gemm,), _ = run_product(program, operator, halves(rng, *shapes), WINDOW, 1)
    assert [each.dtype for each in gemm] == [float16, float16, float32]
