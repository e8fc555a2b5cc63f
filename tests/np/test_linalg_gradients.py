"""The gradients of `np.linalg` and `einsum`, through the public functions and at their edges."""

import numpy
import pytest
from beside_numpy import COMPLEX, random_array
from checks import raises

from plait import autograd, np

NAMES = {**vars(np.linalg), "np": np, "inf": numpy.inf, "H": lambda x: x.conj().mT}

# Each is unchanged if a vector that is not unique is replaced by another.
OF_SQUARES = [
    *["inv(x)", "det(x) / 99", "slogdet(x).logabsdet", "slogdet(x).sign", "cond(x, 1)"],
    *["solve(x, x[0, 0])", "solve(x[0], x * x)", "matrix_power(x, -2)"],
    *["cholesky(x @ H(x))", "cholesky(x @ H(x), upper=True)", "eigvalsh(x + H(x), 'U')"],
    "(lambda w, v: (v * np.sin(w)[:, None]) @ H(v))(*eigh(x + H(x)))",
    "abs(eigh(x + H(x)).eigenvectors[..., -1]) ** 2",
    "pinv(x + H(x), hermitian=True)",
    "np.einsum('bii,bij,bkj->kb', x, x, x) / 99",
]
OF_RECTANGLES = [
    *["svdvals(x)", "svd(x).S", "pinv(x)", "cond(x)", "qr(x).Q", "qr(x).R", "qr(x, 'r')"],
    "(lambda u, s, vh: (u * np.sin(s)[:, None]) @ vh)(*svd(x, False))",
    "(lambda u: u[..., 2:] @ H(u[..., 2:]))(svd(x).U)",
    "(lambda vh: H(vh[:, 2:]) @ vh[:, 2:])(svd(x).Vh)",
    "(lambda q, r: q[..., 2:] @ H(q[..., 2:]) + r[:, :1, :1])(*qr(x, 'complete'))",
    *[f"norm(x, {order}, (1, 2))" for order in (None, "'nuc'", 2, -1, "inf")],
    *[f"norm(x, {order}, 1)" for order in (1, 3, -1, "inf")],
]


def gradient(expression, values, create_graph=False):
    """That of a real loss which depends on every element of the expression."""
    x = np.array(values)
    x.attach_grad()
    with autograd.record():
        result = eval(expression, NAMES | {"x": x})
        weights = np.cos(np.arange(result.size)).reshape(result.shape)
        loss = np.sum(abs(result + 2) ** 2 * weights)
        if create_graph:
            loss = np.sum(abs(autograd.grad(loss, [x], create_graph=True)[0]) ** 2)
    loss.backward()
    return float(loss), x.grad.asnumpy()


def check(expression, shape, rng, create_graph=False):
    for dtype in ("float64", *COMPLEX[1:]):
        x = random_array(rng, shape, dtype) / 4 + numpy.eye(*shape[1:]) * [2, 4, 6, 8][: shape[2]]
        x += numpy.sign(x) / 100  # several norms have a kink where an element is 0
        step = 1e-6 * random_array(rng, shape, dtype)
        (_, found), (above, _), (below, _) = (
            gradient(expression, each, create_graph) for each in (x, x + step, x - step)
        )
        doubt = 1e-5 * numpy.sum(abs(found * step)) + 1e-13 * (1 + abs(above))
        assert numpy.vdot(found, step).real == pytest.approx((above - below) / 2, abs=doubt)


@pytest.mark.parametrize("expression", OF_SQUARES)
def test_of_square_matrices(expression, rng):
    check(expression, (2, 3, 3), rng)


@pytest.mark.parametrize("expression", OF_RECTANGLES)
def test_of_any_matrices(expression, rng):
    for shape in [(2, 4, 2), (2, 2, 4), (2, 3, 3)]:
        check(expression, shape, rng)


@pytest.mark.parametrize("expression", [e for e in OF_SQUARES if "eig" in e or "cholesky" in e])
def test_second_order_of_hermitian_matrices(expression, rng):
    check(expression, (2, 3, 3), rng, create_graph=True)


def slope(expression, values):
    x = np.array(values, "float64")
    x.attach_grad()
    with autograd.record():
        total = np.sum(eval(expression, NAMES | {"x": x}))
    total.backward()
    return x.grad.asnumpy()


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        ("norm(x)", [0, 0], [0, 0]),
        ("norm(x, 3)", [0, 0], [0, 0]),
        ("det(x)", [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        ("eigh(x).eigenvalues", numpy.eye(3), numpy.eye(3)),
        ("svd(x).S", numpy.eye(3, 2), numpy.eye(3, 2)),
        ("svd(x).S[0]", numpy.diag([2, 0, 0, 0])[:3], numpy.diag([1, 0, 0, 0])[:3]),
        (
            "eigh(x)[1][2, 2] * eigh(x)[1][0, 2]",
            numpy.diag([0, 0, 1]),
            numpy.eye(3)[::-1] * [0.5, 0, 0.5],
        ),
        ("cholesky(x)", numpy.eye(2), numpy.full((2, 2), 0.5)),
    ],
)
def test_at_zeros_and_ties(expression, x, expected):
    numpy.testing.assert_allclose(slope(expression, x), expected, atol=1e-12)


@pytest.mark.parametrize("expression", ["eigh(x).eigenvectors", "svd(x).U", "pinv(x)"])
def test_vectors_that_are_not_unique_have_no_finite_gradient(expression):
    assert not numpy.isfinite(slope(expression, numpy.eye(2))).all()


@pytest.mark.parametrize(
    ("expression", "name"),
    [("eigvals(x)", "eigvals"), ("lstsq(x, x)[0]", "lstsq"), ("qr(x, 'raw')[1]", "qr")],
)
def test_a_missing_gradient_is_refused_by_name(expression, name):
    with raises(RuntimeError, f"np.linalg.{name}"):
        slope(expression, numpy.eye(2))
