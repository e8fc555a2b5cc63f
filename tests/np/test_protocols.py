"""NumPy's own functions, and libraries written for the array API, on `plait.np` arrays."""

import asyncio

import numpy
import pytest
from against_numpy import assert_same
from checks import INTEGERS, raises
from support import run_python

from plait import autograd, np


def test_the_namespace_describes_itself_as_the_standard_asks():
    x = np.ones(2)
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2024.12") is np
    assert x.__array_namespace__(api_version="2025.12").__array_api_version__ == "2025.12"
    info = np.__array_namespace_info__()
    assert info.default_device() == x.device == info.devices()[0]
    assert set(info.dtypes(kind="integral")) == set(INTEGERS)
    assert np.argsort(np.array([1, 2, 1]), descending=True).tolist() == [1, 0, 2]
    with raises(ValueError, "2024.12"):
        x.__array_namespace__(api_version="2020.01")


@pytest.mark.parametrize(
    ("expression", "on_engine"),
    [
        ("numpy.sin(x)", True),
        ("numpy.ones(3) @ x.T", True),
        ("numpy.sum(x, axis=0, keepdims=True)", True),
        ("numpy.concatenate([x, numpy.ones((1, 3))])", True),
        ("numpy.where(x > 1, x, 0)", True),
        ("numpy.clip(x, a_min=1, a_max=3)", True),
        ("numpy.zeros_like(x)", True),
        ("numpy.percentile(x, [10, 50])", True),
        ("numpy.fft.fft(x)", True),
        ("numpy.sinc(x)", False),
        ("numpy.add.reduce(x)", True),
        ("numpy.sum(x, 0, where=x > 1)", True),
        ("numpy.multiply(x, 1j)", True),
        ("numpy.reshape(x, (3, 2), order='F')", True),
        ("numpy.vander(x[0])", False),
        ("numpy.ones(3, 'complex64') + x", True),
        ("numpy.add(x, 1, out=numpy.zeros((2, 3)))", False),
    ],
)
def test_numpys_functions_go_to_the_engine_or_else_to_a_copy(expression, on_engine):
    host = numpy.arange(6.0).reshape(2, 3)
    found, expected = (eval(expression, {"numpy": numpy, "x": x}) for x in (np.array(host), host))
    assert type(found) is (np.ndarray if on_engine else numpy.ndarray)
    numpy.testing.assert_allclose(found, expected, rtol=1e-15, strict=True)


def test_what_numpy_writes_to_its_copy_reaches_the_array():
    x = np.zeros((2, 2))
    numpy.fill_diagonal(x, 1)
    numpy.add.at(x, (0, [1, 1]), 2)
    assert numpy.fmax(x, 0.5, out=x) is numpy.add(x, 1, out=x) is x
    assert x.tolist() == [[2, 5], [1.5, 2]]


def test_a_mask_of_numpys_is_not_dropped():
    assert numpy.add(np.ones(2), numpy.ma.array([1, 2], mask=[0, 1])).tolist() == [2, None]


def test_a_gradient_goes_through_numpys_functions_or_is_refused():
    x = np.array([1.0, 2.0])
    x.attach_grad()
    with autograd.record():
        total = numpy.sum(numpy.square(x))
        with raises(RuntimeError, "unwrap", "no gradient"):
            numpy.unwrap(x)
    total.backward()
    assert x.grad.tolist() == [2, 4]


def test_interchange():
    host = numpy.arange(6.0).reshape(2, 3)
    x = np.from_dlpack(host).T
    assert asyncio.run(asyncio.wait_for(x.ready(), 60)) is x
    assert_same(x, host.T)
    assert numpy.shares_memory(x, x[1:])
    assert numpy.shares_memory(numpy.from_dlpack(x), host)
    assert not numpy.shares_memory(numpy.asarray(x), host)


SCIPY = """
import numpy
from scipy import cluster, integrate, special, stats
from plait import np

host = numpy.random.default_rng(0).uniform(1, 2, (3, 9))
for function in (
    lambda x: special.softmax(x, axis=1),
    lambda x: special.logsumexp(x, axis=0),
    lambda x: stats.zscore(x, axis=1),
    lambda x: stats.skew(x, axis=1),
    lambda x: stats.gmean(x),
    lambda x: stats.entropy(x, axis=1),
    lambda x: stats.ttest_ind(x[0], x[1]).pvalue,
    lambda x: integrate.trapezoid(x),
    lambda x: cluster.vq.whiten(x),
):
    found = function(np.array(host))
    assert isinstance(found, np.ndarray)
    numpy.testing.assert_allclose(found.asnumpy(), function(host), rtol=1e-11, strict=True)
print("agreed")
"""


def test_scipy_computes_on_our_arrays():
    assert run_python("-c", SCIPY, SCIPY_ARRAY_API="1").stdout == "agreed\n"
