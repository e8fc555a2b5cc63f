"""Complex numbers as a user writes them. tests/ops/test_complex_operands.py has each operator."""

import numbers
import pickle

import numpy
import pytest
from against_numpy import assert_same, check_line
from checks import raises
from engine.test_fusion import assert_same_bits_as_sync_mode
from ops.test_gradients import check_gradients, gradient_of

from plait import _core, autograd, cpu, engine, nd, np

EXPRESSIONS = """
x + 1j * y, 1j * i, h * 1j, f + 2j, f * np.complex128(1j), f * np.complex64(1j), w * 2.5, w * x
z * z + w, z / w, 2j / z, 1 - z, -z, +z, z**2, z**0.5, 2**w, z**-1, z**w, 1j**x, w * True
abs(z), abs(w), np.exp(1j * x), np.sqrt(-1 + 0j), np.exp(1j), np.add(1j, 2), np.abs(3 + 4j)
z.real, z.imag, w.imag, x.real, x.imag, z.conj(), z.T.conjugate(), np.real(z), np.imag(z[0, 0])
z[0, 0].real, z[0, 0].imag, z[0, 0, ...].real, z[0, 0, ...].imag, np.real(2j)
np.angle(z), np.angle(w, deg=True), np.angle(x), np.angle(f), np.angle(i), np.angle(1j)
np.iscomplex(z), np.isreal(z), np.iscomplex(x), np.isreal(i), np.iscomplex(1j)
np.iscomplexobj(z), np.iscomplexobj(x), np.iscomplexobj([1j]), np.isrealobj(1.5)
z.sum(), z.sum(0), z.mean(1), w.mean(), z.prod(0), z.sum(initial=1j), z.prod(initial=2j)
x.sum(dtype=complex), i.mean(dtype=complex), w.sum(dtype=complex), (x > 0).sum(dtype='F')
z.var(), w.std(0), z.var(1, ddof=1), z.cumsum(1), w.cumprod(), x.cumsum(dtype=complex)
z.any(), z.all(0), np.count_nonzero(1j * i, 0), z.astype(bool), np.where(1j * i, x, 2)
z @ w.T, z @ x.T, i @ z.T, z[0] @ z[1], z @ z[0], z[:, 0] @ z, z[:0] @ z.T, z[:, :0] @ z.T[:0]
np.vdot(z, w), np.vecdot(z, w), np.dot(z[0], x[0]), np.outer(z[0], w[0]), np.trace(z)
np.where(x > 0, z, 0), np.where(x > 0, 1j, x), np.where(x, w, z), np.where(x > 0, 1j, 2)
z[1], z[1, 2], w[-1, -1], z[::-1, 1:], z[[1, 0]], z[abs(z) > 1], w[[0, 1], [2, 0]]
z[0, 0] = 2j; z[1, 1] = 3; z[0, 1] = w[1, 1]; z[1, 0] = x[0, 0]; z
z[0] = [1j, 2, 3]; z[1] = x[0]; w[:] = z; w[0, :2] = 1 - 1j; z, w
z[x > 0] = 1j; w[[0, 1], [2, 0]] = [1j, 2]; z[x < 0] = w[x < 0] ** 2; z, w
z += 1j; z *= w; z /= 2; z **= 2; z -= x; z
z.real = y; z.imag += 1; w.imag[0] = 7; w.real[:, 1] *= 2; x.real = 3; z, w, x
z.real, z.imag = z.imag.copy(), z.real.copy(); z.imag[...] = z.real[::-1]; z
np.add(x, y, out=z); np.abs(z, out=x); np.multiply(z, 1j, out=w); x, z, w
x.astype(complex), i.astype('F'), z.astype(np.complex64), w.astype(complex), h.astype('F')
np.array([1j, 2]), np.array(1j), np.array([1, 2], complex), np.array([z[0, 0], 1])
np.asarray(z, 'F'), str(z[0, 1])
np.zeros(2, complex), np.ones(2, 'F'), np.full(2, 1j), np.full_like(w, 2 - 1j), np.eye(2, dtype='D')
np.linspace(0, 1 + 2j, 5), np.linspace(0, 1, 3, dtype=complex), np.zeros_like(x, dtype=complex)
z == w, z != 1j, z == z, 1j == x, z < w, np.isnan(z / 0), np.isfinite(z), np.allclose(z, z + 1e-12)
np.isclose(x, z), np.isclose(z, 1j), np.array_equal(z, z), np.nan_to_num(z / 0).real
np.round(z / 7, 2), np.round(z), np.sort(z), np.argsort(w, None), np.unique(z), np.nonzero(1j * i)
np.concatenate([z, x]), np.stack([w, f]), np.roll(z, 1), np.tril(z), np.diag(z[0]), z.repeat(2)
complex(z[0, 1]), z[0, 1].item(), z.tolist() == z.tolist(), bool(z[0, 1]), hash(w[0, 1])
z[0, 0] * w[0, 1], z[0, 0] + 1, x[0, 0] * 1j, abs(z[0, 1]), f"{z[0, 1]:.2f}", str(z), repr(w)
np.result_type(f, 1j), np.result_type(w, x), np.finfo(w.dtype).eps, z.itemsize
z.sum(where=x > 0), z.mean(1, where=x > 0), z.var(where=x > 0), np.add(z, 1j, out=z, where=x > 0)
np.add.reduce(z), np.multiply.outer(z[0], w[0]), np.add.accumulate(z), np.subtract.reduce(z)
np.add.at(z, (0, [1, 1]), 1j); np.pad(z, 1, constant_values=1j), np.array(z, order='F')
z.max(), np.median(z), np.average(z), np.arange(3, dtype=complex)
! x += 1j
! x *= z
! x[0] = 1j
! np.exp(z, out=x)
! np.add(z, z, dtype=float)
! np.array([1j], float)
! z // 2
! z % 2
! np.floor(z)
! x.imag = 1
""".strip().splitlines()


@pytest.mark.parametrize("line", EXPRESSIONS)
def test_as_in_numpy(line):
    x, y = numpy.array([[[0.5, -1, 2], [1.5, 0, -0.25]], [[1, 0.75, -2], [0.5, 1.25, 3]]])
    arrays = {"x": x, "y": y, "z": x + 1j * y, "w": (y - 0.5j * x).astype("F")}
    arrays |= {"f": x.astype("f4"), "h": x.astype("f2"), "i": x.astype("i2")}
    check_line(f"{line}; 0" if line.startswith("!") else line, **arrays)


@pytest.mark.parametrize(
    "statement",
    [
        "x[:] = z",
        "x[0] = z[0]",
        "x[[0, 1]] = z",
        "x[x > 0] = z[0]",
        "x[:] = numpy.array([1j, 2])",
        "x[0] = numpy.complex64(1j)",
        "z.copyto(x)",
        "nd.cast(z, 'float32')",
        "nd.array(numpy.array([1j]))",
        "nd.ones(2) * 1j",
        "nd.save(path, z)",
        "np.random.normal(1j)",
    ],
)
def test_the_imaginary_part_is_never_dropped_in_silence(statement, tmp_path):
    x, z = np.ones(2), np.array([1j, 2])
    names = {"x": x, "z": z, "np": np, "nd": nd, "numpy": numpy, "path": tmp_path / "saved"}
    with raises(TypeError, "complex"):
        exec(statement, names)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize(
    "expression",
    [
        "np.full(2, z[0], float)",
        "z.sum(dtype=float)",
        "z.mean(dtype=float)",
        "z.cumsum(dtype=int)",
        "np.asarray(numpy.array([1j]), float)",
    ],
)
def test_a_real_dtype_drops_the_imaginary_part_with_numpys_warning(expression):
    results = []
    for module in np, numpy:
        names = {"np": module, "numpy": numpy, "z": module.array([1j, 2])}
        with pytest.warns(numpy.exceptions.ComplexWarning):
            results.append(eval(expression, names).tolist())
    assert results[0] == results[1]


def test_astype_warns_each_time_that_it_drops_the_imaginary_part():
    for _ in range(5):
        with pytest.warns(numpy.exceptions.ComplexWarning):
            assert np.array([1 + 2j]).astype(int).tolist() == [1]


def test_a_scalar_is_a_complex_number_and_no_real_one():
    scalar = np.array([1 + 2j])[0]
    assert isinstance(scalar, numbers.Complex)
    assert not isinstance(scalar, numbers.Real)
    for convert in float, int, range:
        with pytest.raises(TypeError):
            convert(scalar)


def test_a_descending_sort_keeps_equal_elements_in_order():
    z = np.array([1j, 2, 1j, 2 - 1j])
    assert np.argsort(z, descending=True).tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize("dtype", ["F", "D"])
def test_pickles_and_dlpack(dtype):
    host = numpy.array([[1j, 2], [3, 4 - 1j]], dtype)
    z = np.array(host)
    for each in z, z[0, 0], z.as_nd_ndarray():
        restored = pickle.loads(pickle.dumps(each))
        assert (type(restored), restored.tolist()) == (type(each), each.tolist())
    assert_same(np.array(numpy.from_dlpack(z.T.to_device(cpu()))), host.T)
    shared = np.from_dlpack(host[:, ::-1])
    shared.imag[0] = 5
    shared.wait_to_read()
    assert host[0].tolist() == [5j, 2 + 5j]


@pytest.mark.parametrize("dtype", ["F", "D"])
def test_arithmetic_fuses_and_gives_numpys_bits(dtype, rng):
    def program(z, c, x):
        z = z * z + c
        z = (z**2 - 0.5j * x) / (c.conj() + 3)
        return z, abs(z) > 1

    x, y = rng.normal(size=(2, 37, 1031)).astype(dtype.lower())
    hosts = [x + 1j * y, y - 2j * x, x]
    previous = _core.swap_inline_limit(-1)
    try:
        assert assert_same_bits_as_sync_mode(program, hosts) >= 9
    finally:
        _core.swap_inline_limit(previous)
    assert program(*map(np.array, hosts))[0].asnumpy().tobytes() == program(*hosts)[0].tobytes()


@pytest.mark.parametrize("dtype", ["F", "D"])
def test_large_transposed_operands(dtype, rng):
    host = rng.integers(-9, 9, (70, 300, 2)).astype(dtype.lower()).view(dtype)[..., 0]
    z = np.array(host)
    assert_same([z.T.copy(), z.T * 1j, z.T.imag + 1], [host.T, host.T * 1j, host.T.imag + 1])


def test_new_sizes_which_templates_plan(rng):
    def program(np, a, b):
        z = a @ b.T * 0.5j
        return z.imag, z.mean(0), np.fft.ifft(z, axis=0), np.fft.rfft(z.real), np.fft.irfft(z, 9)

    for m, k, n in rng.integers(2, 10, (12, 3)).tolist():
        a, b = (rng.integers(-2, 3, (rows, k, 2)) @ [1 / 16, 1j / 16] for rows in (m, n))
        assert_same(program(np, np.array(a), np.array(b)), program(numpy, a, b))


def test_debug_mode_checks_complex_kernels(rng):
    host = rng.normal(size=(9, 9)) + 1j * rng.normal(size=(9, 9))
    with engine.debug():
        z = np.array(host)
        found = np.fft.fft(z @ z * 0.01j).mean(0)
    assert_same(found, numpy.fft.fft(host @ host * 0.01j).mean(0))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
def test_negating_with_the_strides_of_a_part(dtype):
    for step in 4, 8:
        x, out = np.arange(9 * step, dtype=dtype), np.zeros(18, dtype)
        np.negative(x[::step], out=out[::2])
        assert out[::2].tolist() == [*range(0, -9 * step, -step)]


def write_to_parts(x, y):
    z = x * (1 + 2j)
    part = z.real
    z.imag[0] = y[0] * y[1]
    z.real *= y
    z[1] *= 1j
    return z * part


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: np.angle(x + 1j * y) * abs(np.exp(1j * x) + y),
        lambda x, y: (x + 1j * y)[[0, 0, 1]].imag[::-1] * (x * 1j)[1:].real.sum(),
        lambda x, y: np.log(x + 1j * y) @ (y * 1j + 1).T / np.sign(x[0, 0] + 1j),
        lambda x, y: np.fft.irfft2(np.fft.rfft2(x) * np.fft.rfft2(y), x.shape) ** 2,
        lambda x, y: np.fft.hfft(x + 1j * y, 7) * np.fft.ihfft(x, 12),
        write_to_parts,
    ],
)
def test_first_and_second_gradients(function, rng):
    def in_parts(*arrays):
        result = function(*(each.as_np_ndarray() for each in arrays))
        return [part.copy().as_nd_ndarray() for part in (result.real, result.imag)]

    values = list(rng.uniform(0.2, 1, (2, 2, 3)))
    assert check_gradients(in_parts, values, rng, "first")
    assert check_gradients(gradient_of(in_parts), values, rng, "second")


def test_a_complex_variable_descends_along_its_gradient():
    z = np.array([3 + 4j, 1j], "F")
    z.attach_grad()
    with autograd.record():
        loss = (abs(z) ** 2).sum() + z.imag[0]
    loss.backward()
    assert_same(z.grad, numpy.array([6 + 9j, 2j], "F"))
