"""`plait.np` beside array-api-strict, which is the array API standard's own implementation."""

import inspect
import itertools
import warnings

import array_api_strict as strict
import numpy
import pytest

import plait.np as np

DTYPES = list(strict.__array_namespace_info__().dtypes())
OF_STRICT_ALONE = ("array_api_strict_flags", "ArrayAPIStrictFlags", "Device", "ModuleType")


def functions_of(module):
    names = [name for name in module.__all__ if inspect.isfunction(getattr(module, name))]
    return [name for name in names if not name.endswith(OF_STRICT_ALONE)]


FUNCTIONS = [
    *functions_of(strict),
    *(f"linalg.{name}" for name in functions_of(strict.linalg)),
    *(f"fft.{name}" for name in functions_of(strict.fft)),
]
ELEMENTWISE = [
    name
    for name in functions_of(strict)
    if getattr(strict, name).__module__.endswith("_elementwise_functions") and name != "clip"
]


def find(namespace, name):
    for part in name.split("."):
        namespace = getattr(namespace, part)
    return namespace


def test_every_name_of_the_standard_is_there():
    names = [name for name in strict.__all__ if not name.endswith(OF_STRICT_ALONE)]
    assert [name for name in names if not hasattr(np, name)] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_takes_the_standard_parameters(name):
    ours = inspect.signature(find(np, name))
    parameters = inspect.signature(find(strict, name)).parameters.values()
    positional = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
    named = [p.name for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)]
    ours.bind(*positional, **dict.fromkeys(named))


def special_values(dtype):
    """Those that the standard's special cases name, and an ordinary one on each side of them."""
    dtype = numpy.dtype(dtype)
    reals = [numpy.nan, numpy.inf, -numpy.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5]
    if dtype.kind == "c":
        parts = [*reals[:7], 2.5]
        return numpy.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    return numpy.array(reals if dtype.kind == "f" else [0, 1, 2, 7], dtype)


def assert_same(found, wanted, where):
    if isinstance(wanted, tuple | list):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair, where)
        return
    assert isinstance(found, np.ndarray) or np.isscalar(found), where
    # NumPy 2.0 cannot export a read-only view.
    found, wanted = numpy.asarray(found), numpy.from_dlpack(strict.asarray(wanted, copy=True))
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), where
    if wanted.dtype.kind not in "fc":
        numpy.testing.assert_array_equal(found, wanted, where)
        return
    scale = 64 * numpy.finfo(wanted.dtype).eps
    for a, b in ((found.real, wanted.real), (found.imag, wanted.imag)):
        numpy.testing.assert_allclose(a, b, scale, scale, err_msg=where)


def assert_same_signs_of_zeros(found, wanted, where):
    found, wanted = numpy.asarray(found), numpy.from_dlpack(wanted)
    for a, b in ((found.real, wanted.real), (found.imag, wanted.imag)):
        assert (numpy.signbit(a) == numpy.signbit(b))[b == 0].all(), where


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_special_cases_and_promotion_of_elementwise_functions(name):
    count = len(inspect.signature(getattr(strict, name)).parameters)
    compared = 0
    for dtypes in itertools.product(DTYPES, repeat=count):
        values = numpy.meshgrid(*map(special_values, dtypes))
        if name == "sign" and values[0].dtype.kind == "c":  # NumPy departs for infinite parts
            values = [each[~numpy.isinf(each)] for each in values]
        if name in ("ceil", "floor", "trunc") and numpy.ceil(values[0].real).dtype != dtypes[0]:
            continue  # NumPy 2.0 turns integers into floats, and so then does Plait
        try:
            with warnings.catch_warnings(action="ignore"):
                wanted = getattr(strict, name)(*map(strict.asarray, values))
        except (TypeError, ValueError):  # the standard leaves these dtypes open
            continue
        found = getattr(np, name)(*map(np.asarray, values))
        assert_same(found, wanted, f"{name} of {dtypes}")
        if name not in ("maximum", "minimum", "sign"):  # where the standard allows either zero
            assert_same_signs_of_zeros(found, wanted, f"{name} of {dtypes}")
        compared += 1
    assert compared


# x is a matrix of the dtype, v a vector, m a positive definite matrix, and i holds indices.
CALLS = """
    all(x, axis=0, keepdims=True) | any(x) | argmax(x, axis=1, keepdims=True) | argmin(x)
    argsort(x, descending=True, stable=True) | argsort(x, axis=0) | sort(x, descending=True)
    asarray(x, copy=True) | astype(x, xp.complex128, copy=False) | broadcast_arrays(x, v)
    broadcast_to(v, (2, 4)) | clip(x, 1, 2) | clip(x, max=v) | clip(x) | concat([x, x], axis=None)
    count_nonzero(x) | count_nonzero(x, axis=1, keepdims=True) | cumulative_prod(v)
    cumulative_sum(x, axis=1, include_initial=True) | diff(x, n=2, prepend=x, append=x)
    expand_dims(x, axis=-1) | expand_dims(x, (0, 3)) | flip(x) | flip(x, axis=(0,))
    full_like(x, 1) | ones_like(x) | zeros_like(x, dtype=xp.int8) | isin(x, v[:2])
    matmul(x, v) | matmul(v, v) | matrix_transpose(x) | max(x, axis=()) | min(x, axis=(0, 1))
    mean(x, axis=0) | meshgrid(v, v, indexing="ij") | moveaxis(x, (0, 1), (1, 0)) | nonzero(x)
    permute_dims(x, (-1, 0)) | prod(x, axis=0) | repeat(x, 2) | repeat(x, i[:3], axis=0)
    reshape(x, (-1, 2), copy=True) | roll(x, (1, -2), axis=(0, 1)) | roll(x, 5)
    searchsorted(xp.sort(v), x, side="right") | searchsorted(v, 1, sorter=xp.argsort(v))
    squeeze(x[:1, :], axis=0) | stack([x, x], axis=-1) | std(x, correction=1) | sum(x)
    sum(x, axis=1, dtype=x.dtype) | take(x, i, axis=1) | take_along_axis(v, i) | tile(v, (2, 2))
    tensordot(x, x, axes=([0], [0])) | tril(x, k=1) | triu(x, k=-1) | unique_all(x)
    unique_counts(x) | unique_inverse(x) | unstack(x, axis=1) | var(x, axis=0, correction=0.5)
    vecdot(x, v) | vecdot(x, x, axis=-2) | where(x == v, x, 0) | eye(2, 3, k=1, dtype=x.dtype)
    arange(1, 7, 2, dtype=x.dtype) | linspace(0, 8, 4, endpoint=False, dtype=x.dtype)
    linalg.cholesky(m, upper=True) | linalg.cross(x[:, :3], x[:, 1:]) | linalg.det(m)
    linalg.diagonal(x, offset=1) | linalg.eigvalsh(m) | linalg.inv(m) | linalg.outer(v, v)
    linalg.matrix_norm(x, ord=1, keepdims=True) | linalg.matrix_power(m, -2) | linalg.slogdet(m)
    linalg.matrix_rank(m, rtol=0.001) | linalg.pinv(m, rtol=0.001) | linalg.solve(m, v[:3])
    linalg.svdvals(m) | linalg.trace(x, offset=1) | linalg.vector_norm(x, axis=(0, 1), ord=3)
    fft.fft(x, n=6, axis=0, norm="ortho") | fft.ifftn(x, s=(2, 4), axes=(0, 1)) | fft.rfft(x)
    fft.irfft(x, n=5) | fft.hfft(v) | fft.ihfft(v) | fft.rfftn(x) | fft.fftshift(x, axes=1)
    fft.fftfreq(5, d=0.5, dtype=x.dtype) | fft.rfftfreq(4, dtype=x.dtype)
"""


@pytest.mark.parametrize(
    "call", [call.strip() for line in CALLS.strip().splitlines() for call in line.split("|")]
)
def test_other_functions_in_each_dtype_that_the_standard_allows(call):
    def evaluate(xp, dtype):
        x = numpy.array([[2, 0, 1, 1], [3, 1, 0, 2], [1, 1, 2, 0]], dtype)
        m = numpy.array([[4, 1, 0], [1, 3, 1], [0, 1, 5]], dtype)
        arrays = {"x": x, "v": x[1], "m": m, "i": numpy.array([2, 0, 1, 1])}
        return eval(f"xp.{call}", {"xp": xp} | {k: xp.asarray(v) for k, v in arrays.items()})

    compared = 0
    for dtype in DTYPES:
        try:
            wanted = evaluate(strict, dtype)
        except (TypeError, ValueError):
            continue
        assert_same(evaluate(np, dtype), wanted, f"{call} in {dtype}")
        compared += 1
    assert compared
