"""Every operator on a GPU against its reference on the CPU or its oracle, on its samples.

A simulated GPU runs the CPU's kernels. tests/stand_in makes the same calls of the GPU's own.
"""

import numpy as np
import pytest
from checks import raises
from materialise import at_an_offset, contiguous
from on_gpu import samples
from on_gpu.samples import strided
from ops.test_conformance import each
from support import ON_HARDWARE

import plait as mx
from plait import nd

LAYOUTS = (contiguous, at_an_offset, strided) if ON_HARDWARE else (strided,)


@each(samples.ALL.values())
def test_kernel(operator, rng):
    for sample in operator.samples():
        samples.check(operator, sample, rng, LAYOUTS)


@each(samples.ALL.values())
def test_reference(operator, rng):
    for sample in operator.samples():
        if not samples.is_large(sample):  # those are for the ways in which kernels split their work
            samples.check(operator, sample, rng, (contiguous,), use_reference=True)


@pytest.mark.parametrize("shape", [(), (0, 3), (3,), (5, 3)])
@pytest.mark.parametrize(
    "dtypes", [("float32", "float32"), ("float64", "int8"), ("bool", "float16")]
)
@pytest.mark.parametrize("layout", [contiguous, strided])
def test_copies_between_any_two_contexts(devices, rng, shape, dtypes, layout):
    values = np.asarray(rng.uniform(-9, 9, shape)).astype(dtypes[0])
    contexts = [mx.cpu(), *devices]
    for origin in contexts:
        with origin:
            source = layout(values)
        for destination in contexts:
            np.testing.assert_array_equal(source.copyto(destination).asnumpy(), values)
            for target_shape in (shape, (2, *shape)):
                with destination:
                    target = layout(np.zeros(target_shape, dtypes[1]))
                target[:] = source
                expected = np.broadcast_to(values.astype(dtypes[1]), target_shape)
                np.testing.assert_array_equal(target.asnumpy(), expected)


def test_keys_and_values_from_the_host_index_an_array_on_a_gpu():
    x, on_host = nd.arange(6), nd.array([4, 1], ctx=mx.cpu())
    x[on_host] = on_host * 10
    x[[0]] = [7]
    assert x[(x > 5).astype(bool)].tolist() == [7, 10, 40]
    assert x[on_host].context == x.context


@pytest.mark.parametrize(
    "call", [nd.SequenceMask, lambda x, out: nd.broadcast_to(x, (2, 2), out=out)]
)
def test_an_operator_that_happens_to_copy_does_not_cross_devices(call):
    with raises(ValueError, "cpu(0)", "gpu("):
        call(nd.ones((2, 2)), out=nd.zeros((2, 2), mx.cpu()))
