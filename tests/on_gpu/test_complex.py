"""Complex numbers and Fourier transforms, with a GPU as the default context."""

import numpy
import pytest
from against_numpy import assert_same
from np import test_complex, test_fft

import plait as mx
from plait import np


@pytest.mark.parametrize("module", [test_complex, test_fft])
def test_as_in_numpy(module):
    for line in module.EXPRESSIONS:
        if "repr" not in line:
            module.test_as_in_numpy(line)


def test_gradients(rng):
    test_complex.test_a_complex_variable_descends_along_its_gradient()
    test_complex.test_first_and_second_gradients(test_complex.write_to_parts, rng)


def test_a_copy_between_devices_converts(devices):
    host = numpy.array([[1j, 2], [3, 4 - 1j]])
    moved = np.array(host).T.astype("F", device=mx.cpu()).astype("D", device=devices[0])
    assert moved.device == devices[0]
    assert_same(moved, host.T)
