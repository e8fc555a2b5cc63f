"""Complex arrays, in our CUDA kernels and, for the rarer functions, in CuPy."""

import numpy
import pytest
from against_numpy import check_line

pytestmark = pytest.mark.cupy


@pytest.mark.parametrize(
    "line",
    [
        "z.T.astype('F'), z.real.astype(complex), np.full(2, 1 - 2j, 'F'), z.astype(bool)",
        "z[0, 0] = 2j; z[[1, 0], [2, 2]] = z[0, :2]; z[[1, 1, 0]], np.where(z.real > 0, z, 3j)",
        "w = z.astype('F'); w[0, 0] = 1 + 2j; np.where(z.real > 0, w, 3j), w * 2j",
        "z.sum(0, initial=1j), z.mean(), z @ z.T",
        "abs(z * z + 1j), np.sign(z), np.exp(z.conj())",
    ],
)
def test_as_in_numpy(line):
    check_line(line, z=numpy.array([[1j, 0, -0.5 + 1j], [2, 1 - 1j, 0.25j]]))
