"""`np.linalg` and `einsum` on a GPU. The signs of its eigenvectors may differ from the CPU's."""

import numpy
import pytest
from beside_numpy import COMPLEX, check_expression, random_array
from on_gpu.samples import with_signs_of

from plait import np


@pytest.mark.parametrize(
    "expression",
    [
        "inv(a), det(a), slogdet(a), cholesky(a @ a.conj().mT), solve(a, [1, 2, 3])",
        "abs(eigh(a)[1]), eigvalsh(a), abs(svd(a).U), svdvals(a), abs(qr(a).R)",
        "eigvals(np.triu(a)), matrix_power(a, 0)",
        "pinv(a), lstsq(a[0, :, :2], a[1]), matrix_rank(a), cond(a, 1), norm(a)",
        "np.einsum('bij,j,bkk->ib', a, [1, 2, 3], a), svd(a[:, :0]), solve(a * np.nan, a)",
        "solve(0 * a, a)",
        "inv(0 * a)",
        "cholesky(-a)",
    ],
)
def test_results_and_errors_are_numpys(expression, rng):
    for dtype in ("float32", *COMPLEX[:1]):
        a = random_array(rng, (2, 3, 3), dtype) + numpy.diag([9, 18, 27]).astype(dtype)
        check_expression(expression, a=a)


def test_the_comparison_ignores_signs_but_not_a_changed_product(rng):
    u, s, vh = expected = np.linalg.svd(np.array(random_array(rng, (2, 2, 3))))
    signs = np.array([-1.0, 1, -1])

    def agrees(*found):
        pairs = zip(with_signs_of("np.linalg.svd", found, expected), expected, strict=True)
        return all(a.tolist() == b.tolist() for a, b in pairs)

    assert agrees(u * signs[:2], s, vh * signs[:, None])
    assert not agrees(u * signs[:2], s, vh)
