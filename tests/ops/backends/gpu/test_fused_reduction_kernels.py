"""A reduction that computes its elements gives the bits of a map and then a reduction."""

import numpy as np
import pytest

from plait.ops.core.dtypes import float32

from . import catalogue
from .test_reduction_kernels import CUT, WHOLE, reduced
from .values import assert_same_bytes

# Each with the shift of its first element from an aligned address.
LAYOUTS = {
    "contiguous": (lambda x: x, 0),
    "misaligned": (lambda x: x, 1),
    "reversed": (lambda x: x[:, ::-1], 0),
    "broadcast": (lambda x: np.broadcast_to(x[:1], x.shape), 0),
}


def emit_kernels(steps):
    x = steps.scratch((2, 8, 1), float32)
    steps.reduce("sum", x, steps.scratch((2, 1, 1), float32))
    for y in x, x.flip([1]):
        catalogue.emit_sum_of_products(steps, x, y, x, steps.scratch((2, 1, 1), float32))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_has_the_same_bits_and_updates_each_element_once(device, rng, layout):
    arrange, shift = LAYOUTS[layout]
    for shape in [*WHOLE, *CUT] if layout == "contiguous" else [(9, 40, 1), (3, 100, 3)]:
        x, y, counts = rng.normal(size=(3, *shape)).astype(float32)
        y = arrange(y)
        updated, out = device.put(counts), device.empty((shape[0], 1, shape[2]), float32)
        inputs = device.put(x), device.put(y, shift)
        catalogue.emit_sum_of_products(device.steps, *inputs, updated, out)
        assert len(device.run()) == 1
        assert_same_bytes(device.get(updated), counts + x)
        assert_same_bytes(device.get(out), reduced(device, "sum", np.ascontiguousarray(x * y)))
