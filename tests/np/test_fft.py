"""`np.fft` against NumPy's."""

import numpy
import pytest
from against_numpy import check_line
from checks import raises

from plait import np
from plait.np.rules import fourier

EXPRESSIONS = """
F.fft(z), F.ifft(z), F.fft(x), F.rfft(x), F.irfft(z), F.hfft(z), F.ihfft(x), F.fft([1, 2j])
F.fft(z, 3), F.ifft(z, 9, 0), F.rfft(x, 7, 1), F.rfft(x, 2), F.irfft(z, 5, 0), F.irfft(z, 16)
F.fft(z, 1), F.rfft(x, 1), F.irfft(z, 1), F.irfft(z, 2), F.irfft(x, 3), F.fft(z[:0])
[f(z, norm=n) for f in (F.fft, F.ifft, F.irfft, F.hfft) for n in ("ortho", "forward", "backward")]
[f(x, norm=n) for f in (F.rfft, F.ihfft, F.rfftn, F.ifft2) for n in ("ortho", "forward")]
[f(x.astype(t)) for f in (F.fft, F.rfft, F.irfft, F.ihfft) for t in ("f4", "i2", "u8", "?")]
F.fft(z.astype("F")), F.irfft(z.astype("F"))
F.fft(x.astype("f2")).dtype, F.irfft(x.astype("f2")).dtype
F.fft2(z), F.ifft2(z), F.rfft2(x), F.irfft2(z), F.fftn(z), F.ifftn(x), F.rfftn(x), F.irfftn(z)
F.fftn(z, (2, 7), (0, 2)), F.fft2(z, (3, -1)), F.fftn(z, axes=(1, 1)), F.fftn(z, (2, 2))
F.rfftn(x, (5, 3), (2, 0)), F.irfftn(z, (3, 7), (0, 1)), F.irfft2(z, axes=(2, 0))
F.fftn(z, axes=())
F.fft(z.T), F.fft(z[::-1, :, ::2], axis=0), F.rfft(z.imag), F.fft(np.broadcast_to(z[0], (2, 4, 5)))
F.fft(x, out=z) is z, z
F.ifft(z, axis=1, out=z) is z, z
F.fftfreq(5), F.fftfreq(6, 0.1), F.fftfreq(1), F.rfftfreq(5, 2), F.rfftfreq(8)
F.fftfreq(4, x[0, 0, 0])
F.fftshift(z), F.ifftshift(z), F.fftshift(x, 2), F.ifftshift(x, (0, -1)), F.fftshift([1, 2, 3])
! F.fft(z, 0)
! F.fft(z, 2.5)
! F.fft(z[..., :0])
! F.irfft(z[..., :1])
! F.fft(z, axis=3)
! F.fft(z, norm="both")
! F.hfft(z, norm="both")
! F.rfft(z)
! F.fft(z, out=x)
! F.fft(z, 3, out=z)
! F.fft2(z[0, 0])
! F.fftn(z, (2, 2), (0,))
! F.fftshift(z, 3)
""".strip().splitlines()


@pytest.mark.parametrize("line", EXPRESSIONS)
def test_as_in_numpy(line):
    x, y = numpy.random.default_rng(0).integers(1, 9, (2, 3, 4, 5)) / 64
    check_line(line.replace("F.", "np.fft."), x=x, z=x + 1j * y)


def test_it_has_all_of_numpys_functions():
    assert sorted(np.fft.__all__) == sorted(numpy.fft.__all__)


@pytest.mark.parametrize("shape", [(203, 300), (3, 70, 301), (2, 2**15)])
def test_chunks_give_numpys_values(shape, rng):
    host = rng.normal(size=shape)
    found = np.fft.irfftn(np.fft.rfftn(np.array(host)) * 1j)
    expected = numpy.fft.irfftn(numpy.fft.rfftn(host) * 1j)
    numpy.testing.assert_allclose(found.asnumpy(), expected, 0, 1e-13)


def test_this_numpy_has_the_loops_that_make_it_parallel():
    assert fourier._has_fourier_loops()


def test_an_error_names_the_function():
    with raises(ValueError, "np.fft.irfft2: ", "at least one point"):
        np.fft.irfft2(np.ones((3, 1)))


def test_frequencies_take_the_standards_dtype():
    assert np.fft.rfftfreq(4, dtype=np.float32).dtype == np.float32
