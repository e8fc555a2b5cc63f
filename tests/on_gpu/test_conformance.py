"""Every operator on a GPU against its reference on the CPU, on the samples that it declares."""

import numpy as np
import pytest
from checks import raises
from materialise import contiguous, mapped, with_values
from ops.test_conformance import as_list, assert_agree, each
from plait.nd import NDArray

import plait as mx
from plait import _core, nd
from plait.ops.core.declaration import OPERATORS
from plait.ops.dispatch.binding import bind


def strided(values):
    """Backwards along every axis, with a gap after each element, and at an offset."""
    room = np.ones((*values.shape, 2), values.dtype)
    key = (*[slice(None, None, -1)] * values.ndim, 1)
    room[key] = values
    return _core.select(contiguous(room), key)


def run(function, values, layout, **extra):
    args, kwargs = mapped(values, np.ndarray, layout)
    mx.random.seed(7, mx.current_context())
    with mx.autograd.train_mode():
        return as_list(function(*args, **kwargs, **extra))


def check(operator, rng, function, layouts, to_out=False):
    reference = bind(operator, NDArray, use_reference=True)
    for sample in operator.samples():
        values = with_values(sample, rng)
        with mx.cpu():
            expected = run(reference, values, contiguous)
        for layout in layouts:
            out = [layout(np.full(e.shape, 77).astype(e.dtype)) for e in expected] if to_out else []
            found = run(
                function, values, layout, **({"out": out if out[1:] else out[0]} if out else {})
            )
            for array, wanted in zip(found, expected, strict=True):
                moved = wanted.context != mx.cpu()
                assert array.context == (wanted.context if moved else mx.current_context())
            found = [a.as_in_context(e.context) for a, e in zip(found, expected, strict=True)]
            assert_agree(operator, found, expected, f"{operator.name}, {layout.__name__}, {sample}")


@each(OPERATORS.values())
def test_kernel(operator, rng):
    check(operator, rng, bind(operator, NDArray), (contiguous, strided))


@each([operator for operator in OPERATORS.values() if operator.takes_out])
def test_kernel_with_out(operator, rng):
    check(operator, rng, bind(operator, NDArray), (strided,), to_out=True)


@each(OPERATORS.values())
def test_reference(operator, rng):
    check(operator, rng, bind(operator, NDArray, use_reference=True), (contiguous,))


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
