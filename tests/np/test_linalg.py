"""`np.linalg` beside NumPy's."""

import inspect

import numpy
import pytest
from beside_numpy import COMPLEX, assert_same, check_expression, evaluate, random_array
from checks import raises
from support import run_python

import plait
import plait.np.linalg
from plait import engine, np
from plait.ops.backends.cpu import panels

DTYPES = ("float64", "float32", "int16", *COMPLEX)
SHAPES = [(3, 3), (2, 1, 4, 4), (1, 1), (2, 5, 3), (2, 4), (0, 0), (0, 2, 2), (2, 0, 3), (3, 0)]
NO_MATRICES = [(), (3,)]

# `a` is well conditioned, and `h` is Hermitian and positive definite if it is square.
OF_MATRICES = """
    inv(a); det(a); slogdet(a); det(a[..., ::-1, :]); slogdet(a[..., ::-1, :]); inv(a.mT)
    cholesky(h); cholesky(np.tril(h)); cholesky(np.triu(h), upper=True); cholesky(-h)
    qr(a); qr(a, "complete"); qr(a, "r"); qr(a, mode="raw"); qr(a, "thin")
    eigh(a); eigh(a, "u"); eigvalsh(a); eigvalsh(a, UPLO="U"); eigh(a, "X")
    svd(a); svd(a, False); svd(a, compute_uv=False); svdvals(a)
    svd(h - 9, hermitian=True); svd(h - 9, compute_uv=False, hermitian=True)
    matrix_power(a, 0); matrix_power(a, 1); matrix_power(a, 3); matrix_power(a, -2)
    matrix_power(a, np.int8(6)); matrix_power(a, 2.0)
    cond(a); cond(a, -2); cond(a, 1); cond(a, "fro"); cond(a, -inf); cond(a, "nuc")
    diagonal(a, offset=1); trace(a, offset=-1); trace(a, dtype=np.result_type(a, "f8"))
    matrix_transpose(a); matmul(a, a); vecdot(a, a); tensordot(a, a, axes=0)
"""
OF_FULL_MATRICES = """
    pinv(a); pinv(a, 0.7); pinv(a, rtol=0.7); pinv(a * 1.0, rtol=None); pinv(a, 0.1, rtol=0.1)
    pinv(h - 9, hermitian=True); pinv(a, np.full(a.shape[:-2], 0.7)); pinv(0 * a)
    matrix_rank(a); matrix_rank(a, 9.5); matrix_rank(a, rtol=0.7); matrix_rank(a, 1, rtol=1)
    matrix_rank(h, hermitian=True); matrix_rank(np.ones_like(a)); matrix_rank(0 * a)
    eig(np.triu(a)); eigvals(np.triu(a)); eig(a + inf)
"""


def listed(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split("; ")]


def matrices(rng, shape, dtype):
    a = random_array(rng, shape, dtype)
    if a.ndim < 2:
        return {"a": a, "h": a}
    a = (a + numpy.eye(*shape[-2:]) * (8 + 6 * numpy.arange(shape[-1]))).astype(dtype)
    return {"a": a, "h": a + a.mT.conj() if shape[-1] == shape[-2] else a}


def test_it_has_numpys_names_and_parameters():
    assert sorted(np.linalg.__all__) == sorted(numpy.linalg.__all__)
    assert plait.np.linalg is np.ones(1).__array_namespace__().linalg
    assert np.linalg.LinAlgError is numpy.linalg.LinAlgError
    for name in set(np.linalg.__all__) - {"LinAlgError"}:
        ours, theirs = (inspect.signature(getattr(m.linalg, name)).parameters for m in (np, numpy))
        assert [(n, p.kind) for n, p in ours.items()] == [(n, p.kind) for n, p in theirs.items()]


@pytest.mark.parametrize("expression", listed(OF_MATRICES))
def test_a_function_of_matrices(expression, rng):
    for dtype in DTYPES:
        for shape in SHAPES if dtype == "float64" else SHAPES[1:4]:
            check_expression(expression, **matrices(rng, shape, dtype))


@pytest.mark.parametrize("expression", listed(OF_FULL_MATRICES))
def test_a_function_of_matrices_that_are_not_empty(expression, rng):
    for dtype in DTYPES:
        for shape in SHAPES[:5]:
            check_expression(expression, **matrices(rng, shape, dtype))


def test_the_rank_and_pseudoinverse_of_an_empty_matrix():
    assert np.linalg.matrix_rank(np.ones((2, 0, 3))).tolist() == [0, 0]
    assert np.linalg.pinv(np.ones((2, 0, 3))).shape == (2, 3, 0)


@pytest.mark.parametrize(
    "name", listed("inv; det; slogdet; cholesky; qr; eigh; eigvalsh; eig; svd; svdvals; cond")
)
def test_what_lapack_does_not_take_is_refused_by_name(name):
    function = getattr(np.linalg, name)
    for shape in NO_MATRICES:
        with raises(numpy.linalg.LinAlgError, f"np.linalg.{name}:", str(shape)):
            function(np.ones(shape))
    with raises(TypeError, f"np.linalg.{name}:", "float16"):
        function(np.eye(2, dtype="float16"))


@pytest.mark.parametrize("name", ["solve", "lstsq"])
def test_systems(name, rng):
    for a in [(3, 3), (2, 1, 3, 3), (5, 3), (3, 5), (0, 0), (3,)]:
        for b in [(3,), (5,), (3, 2), (5, 1), (4, 3, 2), (2, 4, 3, 1), (3, 0), (0,), (0, 2), ()]:
            dtypes = rng.choice(DTYPES, 2)
            values = matrices(rng, a, dtypes[0]) | {"b": random_array(rng, b, dtypes[1])}
            check_expression(f"{name}(a, b)", **values)


@pytest.mark.parametrize(
    "expression",
    listed("""
    lstsq(np.ones((6, 2)), a[0]); lstsq(a[:, :4], a[0], 0.6); lstsq(a, a, rcond=-1)
    tensorinv(a.reshape(2, 3, 6)); tensorinv(a.reshape(6, 3, 2), 1); tensorinv(a, 0); tensorinv(a)
    tensorsolve(a.reshape(2, 3, 6), a[0].reshape(2, 3)); tensorsolve(a.reshape(4, 9), a[0])
    tensorsolve(a.reshape(3, 2, 6), a[0], axes=(1, 0))
    outer(a[0], a[1, :2]); outer(a, a[0]); cross(a[:, :3], a[0, 3:]); cross(a[:2, :2], a[:2, :2])
    cross(a[:3], a[3:, :1], axis=0); matrix_rank(a[0]); matrix_rank(0 * a[0, 0])
    multi_dot([a, a[0]]); multi_dot([a[0], a, a[:, :2], a[:2], a[1]]); multi_dot([a])
    multi_dot([a[:2], a, a[0]]); multi_dot([a, a[0], a]); multi_dot([a, a[:2], a])
    multi_dot([a, a, a], out=np.empty_like(a)); det([[1, 2], [3, 4]]); solve(a, [1] * 6)
    """),
)
def test_tensors_and_products(expression, rng):
    for dtype in DTYPES:
        values = matrices(rng, (6, 6), dtype)
        if "matrix_rank" in expression:  # NumPy gives Python's int
            expression = f"np.asarray({expression})"
        check_expression(expression, **values)


def test_multi_dot_takes_the_cheapest_order():
    """Any other order would make a matrix of eight terabytes."""
    column = np.ones((2**20, 1))
    assert np.linalg.multi_dot([column, column.T, column, column.T, column])[0, 0] == 2**40


@pytest.mark.parametrize(
    "order", ["None", "0", "1", "-1", "2", "-2", "3", "0.5", "inf", "-inf", "'fro'", "'nuc'"]
)
def test_norms(order, rng):
    calls = [f"norm(a, {order}, {axis}, keep)" for axis in (None, -1, (0,), (1, 0), (2, 0), (0, 0))]
    calls += [f"vector_norm(a, ord={order}, axis={at}, keepdims=keep)" for at in (None, (-1, 0))]
    calls += [f"matrix_norm(a, ord={order}, keepdims=keep)"]
    for shape in [(4,), (3, 4), (2, 3, 4)]:
        for each in calls:
            a = random_array(rng, shape, rng.choice([*DTYPES, "bool"]))
            check_expression(each.replace("keep)", f"{rng.random() < 0.5})"), a=a)


def test_norms_of_nothing_and_of_float16():
    for order in (None, 1, numpy.inf):
        assert np.linalg.norm(np.ones(0), order) == np.linalg.norm(np.ones((0, 2)), order) == 0
    assert np.linalg.norm(-3) == 3
    assert_same(np.linalg.norm(np.array([300, 400], "float16")), numpy.float16(500), "float16")


SINGULAR = [[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]


@pytest.mark.parametrize(
    "expression",
    listed("""
    inv(a); solve(a, a[0]); solve(a, np.zeros(3)); cholesky(a); matrix_power(a, -1); det(a)
    slogdet(a); inv(np.stack([np.eye(3), a])); cond(a, 1); cond(0 * a); cond(a * np.nan, 1)
    tensorinv(a, 1); inv(a * np.nan); solve(a * np.nan, a); det(a * np.nan)
    """),
)
def test_singular_matrices_and_nan(expression):
    check_expression(expression, a=numpy.array(SINGULAR))
    engine.waitall()  # an error that was caught is not raised again


def test_the_error_names_the_matrix_and_passes_on_an_earlier_failure():
    with raises(numpy.linalg.LinAlgError, "np.linalg.cholesky: matrix 1 is not positive definite"):
        np.linalg.cholesky(np.stack([np.eye(2), -np.eye(2)]))
    with raises(IndexError, "index 5"):
        np.linalg.inv(np.eye(2)[np.array([0, 5])])


def test_a_decomposition_that_does_not_converge_fails_when_it_is_read():
    with raises(numpy.linalg.LinAlgError, "np.linalg.svd:", "converge"):
        np.linalg.svd(np.full((3, 3), np.nan)).S.wait_to_read()


def test_eigenvalues_that_are_complex():
    rotation = numpy.array([[0.0, -1], [1, 0]])
    check_expression("eig(a), eigvals(a.astype('float32'))", a=rotation)
    assert numpy.linalg.eigvals(np.array(rotation)).tolist() == [1j, -1j]


def test_numpys_functions_call_ours(rng):
    a, b = matrices(rng, (3, 3), "float64")["a"], rng.random(3)
    assert_same(numpy.linalg.solve(np.array(a), b), numpy.linalg.solve(a, b), "solve")
    assert_same(numpy.linalg.svd(np.array(a)), numpy.linalg.svd(a), "svd")
    assert_same(numpy.linalg.norm(np.array(a), axis=0), numpy.linalg.norm(a, axis=0), "norm")


def test_debug_mode_accepts_the_kernels(rng):
    with engine.debug():
        check_expression(
            "inv(a), det(a), slogdet(a), cholesky(h)", **matrices(rng, (2, 9, 9), "f4")
        )
        check_expression("inv(a)", a=numpy.array(SINGULAR))


LARGE = """
    inv(a); solve(a, b); solve(a, b[0, :, 0]); slogdet(a); det(a / 200); qr(b[0], "complete")
    qr(b); qr(b.mT, "complete"); qr(b, "r"); qr(b.mT, "raw"); solve(b[0, :3, :3], wide)
"""


@pytest.mark.parametrize("expression", listed(LARGE))
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_a_large_matrix_is_shared_among_threads(expression, dtype, rng):
    """No side is a multiple of a panel's width, and the rows are in an order that needs pivots."""
    side = 2 * panels.MIN_COLUMNS + 77
    a, b = (
        (rng.random((2, side, columns, 2)).view(complex)[..., 0] - 0.5 - 0.5j)
        + 200 * numpy.eye(side, columns)
        for columns in (side, side - 41)
    )
    values = {"a": a[:, rng.permutation(side)], "b": b, "wide": rng.random((3, 2**14 + 5))}
    values = {name: (x if dtype[0] == "c" else x.real).astype(dtype) for name, x in values.items()}
    found, expected = (evaluate(expression, module, values) for module in (np, numpy))
    if not isinstance(expected, tuple):
        found, expected = [found], [expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        allowed = 16 * side * numpy.finfo(dtype).eps * abs(theirs).max()
        numpy.testing.assert_allclose(ours, theirs, rtol=0, atol=allowed)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_the_vectors_of_a_large_matrix(dtype, rng):
    """Rounding can decide a sign, so this checks the properties that define them."""
    side = 2 * panels.MIN_COLUMNS + 5
    tall = random_array(rng, (2 * side + 3, side), dtype)
    square, allowed = numpy.stack([tall[:side], tall[-side:]]), 20 * side * numpy.finfo(dtype).eps

    def check(u, values, vh, a, expected):
        u, values, vh = map(numpy.asarray, (u, values, vh))
        for basis in (u, vh):
            assert abs(basis.conj().mT @ basis - numpy.eye(basis.shape[-1])).max() < allowed
        assert abs(u[..., :side] * values[..., None, :] @ vh - a).max() < allowed
        assert abs(values - expected).max() < allowed

    for a, is_full in [(square, True), (tall, False), (tall, True)]:
        check(*np.linalg.svd(a, is_full), a, numpy.linalg.svdvals(a))
    assert np.allclose(np.linalg.svdvals(tall), numpy.linalg.svdvals(tall))
    h = square + square.conj().mT
    for triangle, half in [("L", numpy.tril(h)), ("U", numpy.triu(h))]:
        values, vectors = np.linalg.eigh(half, triangle)
        check(vectors, values, vectors.conj().mT, h, numpy.linalg.eigvalsh(h))
    with raises(numpy.linalg.LinAlgError, "np.linalg.svd: matrix 0 holds infinity or NaN"):
        np.linalg.svd(square * numpy.nan).S.wait_to_read()


def test_the_first_large_matrix_that_is_singular_is_named():
    a = np.tile(np.eye(panels.MIN_SIDE), (3, 1, 1))
    a[1, -1] = a[2, 0] = 0
    with raises(numpy.linalg.LinAlgError, "np.linalg.inv: matrix 1 is singular"):
        np.linalg.inv(a)
    assert np.linalg.det(a).tolist() == [1, 0, 0]


def test_no_factorisation_calls_numpys_lapack(rng, monkeypatch):
    monkeypatch.setattr(numpy.linalg._linalg, "_umath_linalg", None)
    calls = "solve(a, a), inv(a), det(a), cholesky(h), qr(a), eigh(a), eig(a), svd(a), lstsq(a, a)"
    for dtype in ("float32", "complex128"):
        results = evaluate(calls, np, matrices(rng, (4, 4), dtype))
        engine.waitall()
        assert np.allclose(results[0], np.eye(4), atol=1e-5)


def test_the_bits_do_not_depend_on_the_number_of_threads(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import hashlib
from plait import np
a, la = np.random.default_rng(0).random((270, 270)), np.linalg
results = [la.solve(a, a), *la.qr(a), *la.eigh(a), *la.svd(a), la.lstsq(a, a[0])[0]]
print(hashlib.sha256(b"".join(each.tobytes() for each in results)).hexdigest())
""")
    digests = set()
    for threads in "13":
        result = run_python(script, OPENBLAS_NUM_THREADS=threads, PLAIT_NUM_THREADS=threads)
        digests.add(result.stdout)
    assert len(digests) == 1


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_eigenvectors_of_general_matrices(dtype, rng):
    a = (rng.random((3, 7, 7)) + numpy.roll(9 * numpy.eye(7), 1, 0)).astype(dtype)
    values, vectors = np.linalg.eig(a)
    assert values.dtype == vectors.dtype == numpy.promote_types(dtype, "complex64")
    assert np.allclose(a @ vectors, vectors * values[:, None], atol=1e-4)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert np.allclose(values.sum(-1), numpy.trace(a, 0, 1, 2), atol=1e-4)


def test_a_determinant_whose_partial_products_are_out_of_range():
    for scales in ([1e200, 1e200, 1e-300], [1e-160, 1e-160, 1e300]):
        expected = scales[0] * (scales[1] * scales[2])
        assert float(np.linalg.det(np.diag(scales))) == pytest.approx(expected, rel=1e-12, abs=0)


def test_debug_mode_accepts_results_that_rounding_decides(rng):
    a = numpy.outer(*rng.random((2, 40)))
    with engine.debug():
        u, s, vh = np.linalg.svd(a)
    assert np.allclose((u * s) @ vh, a)


def test_a_failure_in_another_threads_part_is_raised():
    a = np.tile(np.eye(2), (2000, 1, 1))
    a[-1] = 0
    with raises(numpy.linalg.LinAlgError, "np.linalg.solve: matrix 1999 is singular"):
        np.linalg.solve(a, [1, 2])


def test_fork_and_exit_during_long_calls(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import atexit, os
from plait import np
batch = np.tile(np.diag([1.0, 2]), (20_000, 1, 1))
atexit.register(lambda: print(np.linalg.eigvalsh(batch).sum()))
values = [np.linalg.eigvalsh(np.ones((300, 300))), np.linalg.eigvalsh(batch)]
if not (child := os.fork()):
    os._exit(round(float(values[0].sum() + values[1].sum())) != 60_300)
print(os.waitpid(child, 0)[1])
""")
    result = run_python(script, OPENBLAS_NUM_THREADS="2", PLAIT_NUM_THREADS="2")
    assert result.stdout.split() == ["0", "60000.0"]
