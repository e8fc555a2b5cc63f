"""The operators that are calls of others. The graphs of tests/upper/symbols use them too."""

import numpy as np
import pytest

from plait import autograd, nd


@pytest.mark.parametrize(("cast_narrow", "wanted"), [(False, "float32"), (True, "float16")])
def test_amp_multicast_gives_the_floats_one_dtype(cast_narrow, wanted):
    arrays = [nd.ones(1, dtype=dtype) for dtype in ("float16", "float32", "int32")]
    results = nd.amp_multicast(*arrays, num_outputs=3, cast_narrow=cast_narrow, name="cast")
    assert [np.dtype(each.dtype).name for each in results] == [wanted, wanted, "int32"]
    results[2][:] = 5
    assert arrays[2].item() == 1
    assert nd.amp_multicast(arrays[2], num_outputs=1).shape == (1,)


@pytest.mark.parametrize(
    ("layer", "result", "gradient"),
    [
        (nd.LinearRegressionOutput, 0, [-3, 2]),
        (nd.LogisticRegressionOutput, 0.5, [-2.5, 2.5]),
        (nd.MAERegressionOutput, 0, [-1, 1]),
    ],
)
def test_a_regression_output_has_the_gradient_of_its_loss(layer, result, gradient):
    data = nd.zeros((1, 2))
    data.attach_grad()
    with autograd.record():
        output = layer(data, nd.array([[3, -2]]), grad_scale=2)
    output.backward(nd.full((1, 2), 7))
    assert (output.tolist(), data.grad.tolist()) == ([[result] * 2], [gradient])


def test_normalising_and_cropping():
    images = nd.array([1, 3, 2, 6]).reshape(1, 4, 1, 1)
    groups = nd.GroupNorm(images, nd.array([1, 2]), nd.array([0, 5]), num_groups=2, eps=0)
    np.testing.assert_allclose(groups.asnumpy().ravel(), [-1, 1, 3, 7], rtol=1e-6)
    local = nd.LRN(images, alpha=3, beta=1, knorm=0, nsize=3)
    np.testing.assert_allclose(local.asnumpy().ravel(), [1 / 10, 3 / 14, 2 / 49, 6 / 40], rtol=1e-6)
    assert nd.Crop(images.reshape(1, 1, 2, 2), offset=(1, 0), h_w=(1, 1)).item() == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nd.amp_multicast(x, x, num_outputs=3), "num_outputs is 3, for 2"),
        (lambda x: nd.LRN(x, nsize=2), "odd nsize"),
        (lambda x: nd.GroupNorm(x, x, x, num_groups=2), "2 groups"),
        (lambda x: nd.LinearRegressionOutput(x, nd.ones(2)), "the label"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(nd.ones((1, 3, 2, 2)))
