"""The kernels that are made of `formulas`, through the rules that lay them down."""

import numpy as np
import pytest
from materialise import mapped, with_values
from ops.test_conformance import assert_agree

from plait import nd
from plait.ops.backends.gpu.device_steps import FORMULAS
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.dtypes import FLOATS
from plait.ops.core.plans import Scalar
from plait.ops.core.samples import Data, call

from .test_sampling_kernels import draw
from .values import assert_same, edges


def check(device, operator, sample, rng):
    """Compares a rule's kernel with its reference. The kernel must have only steps of our own."""
    args, kwargs = mapped(with_values(sample, rng), np.ndarray, device.put)
    plan = operator.rule(*args, **kwargs)
    inputs = [
        device.scalar(item.dtype.type(item.source)) if isinstance(item, Scalar) else item
        for item in plan.inputs
    ]
    values = [
        np.array(item.source, item.dtype) if isinstance(item, Scalar) else device.get(item)
        for item in plan.inputs
    ]
    with np.errstate(all="ignore"):
        expected = plan.reference(np, *values)
    outputs = [device.empty(*plan.outputs[0]), *plan.updates]
    plan.kernel(device.steps, *inputs, *outputs)
    device.run()
    sides = map(device.get, outputs), expected if isinstance(expected, tuple) else [expected]
    arrays = ([nd.array(each, dtype=each.dtype) for each in side] for side in sides)
    assert_agree(operator, *arrays, f"{operator.name}, {sample}")


@pytest.mark.parametrize("name", sorted(FORMULAS.keys() - {"clip"}))
def test_a_formula_agrees_with_its_reference(device, rng, name):
    operator, checked = OPERATORS[name], 0
    for sample in operator.samples():
        arrays = [item for item in sample.args if isinstance(item, Data)]
        dtypes = {data.dtype for data in arrays}
        if len(dtypes) == 1 and dtypes <= {*FORMULAS[name]} and np.prod(arrays[0].shape) < 1000:
            check(device, operator, sample, rng)
            checked += 1
    assert checked >= len(FORMULAS[name])


def test_clip_takes_arrays_and_scalars(device):
    for dtype in FORMULAS["clip"]:
        data, low, high = edges(dtype), dtype.type(1), dtype.type(100)
        out = device.empty(data.shape, dtype)
        device.steps.elementwise("clip", (device.put(data), *map(device.scalar, (low, high))), out)
        device.run()
        assert_same(device.get(out), np.clip(data, low, high))


@pytest.mark.parametrize(("name", "arrays"), [("sgd", 2), ("sgd_mom", 3), ("adam", 4)])
def test_an_optimiser_agrees_with_its_reference(device, rng, name, arrays):
    for dtype in FLOATS:
        data = [Data((3, 101), dtype, tame=True)] * arrays
        sample = call(*data, 0.3, 0.7, wd=0.1, rescale_grad=-2, clip_gradient=0.1)
        check(
            device,
            OPERATORS[f"{name}_update"],
            sample if arrays > 2 else call(*data, 0.3, 0.1, -2, 0.1),
            rng,
        )


@pytest.mark.parametrize("distribution", ["exponential", "gamma", "poisson"])
def test_draws_differ_from_the_reference_only_by_rounding(device, rng, distribution):
    first = np.array([0.3, 1, 2.5, 9.9, 10, 300, 0, -1, np.nan, np.inf])
    for dtype in FLOATS:
        found, expected = draw(device, rng, distribution, first, np.full(10, 1.5), 51, dtype)
        limits = np.finfo(dtype)
        np.testing.assert_allclose(
            found, expected, max(limits.eps, 1e-12), limits.smallest_subnormal, strict=True
        )
