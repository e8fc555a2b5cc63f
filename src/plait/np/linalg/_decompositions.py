"""Cholesky factors, QR, eigenvalues and singular values."""

from typing import Any, NamedTuple

import numpy

from plait import _core
from plait.autograd._graph import is_tracked
from plait.engine._context import cpu
from plait.engine._errors import AutogradError, LinAlgError, UnsupportedError
from plait.np._array import Array, ArrayLike
from plait.np._operators import op
from plait.np.linalg._calling import as_inexact, call_and_wait, check, operators
from plait.np.rules.linalg import square_side
from plait.np.rules.linalg_gradients import adjoint
from plait.ops.core import attributes

# From NumPy 2.5, `eig` gives complex results even if every eigenvalue is real.
_MAY_BE_REAL = numpy.lib.NumpyVersion(numpy.__version__) < "2.5.0"


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """The lower triangular `L` for which `L @ L.conj().T` is `a`, or with `upper`, its adjoint.

    It reads only that triangle of `a`. It waits, and raises LinAlgError unless each matrix is
    positive definite.
    """
    (a,) = as_inexact("cholesky", a)
    if not upper:
        return call_and_wait(operators.cholesky, a)
    check("cholesky", square_side, a.shape)
    return op.copy(call_and_wait(operators.cholesky, a.mT).mT)


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """`Q` with orthonormal columns and upper triangular `R`, whose product is `a`.

    In the mode "complete", `Q` is square. The mode "r" gives only `R`, and "raw" gives LAPACK's
    reflectors and their scales.
    """
    if mode in ("full", "f", "economic", "e"):
        raise UnsupportedError(f"np.linalg.qr: NumPy has deprecated the mode {mode!r}")
    check("qr", attributes.choice, "mode", mode, ("reduced", "complete", "r", "raw"))
    results = operators.qr(*as_inexact("qr", a), mode)
    return results if mode == "r" else tuple(results) if mode == "raw" else QRResult(*results)


def _triangle(name: str, UPLO: object) -> str:
    letter = UPLO.upper() if isinstance(UPLO, str) else UPLO
    return check(name, attributes.choice, "UPLO", letter, ("L", "U"))


def eigh(a: ArrayLike, UPLO: str = "L") -> EighResult:
    """The eigenvalues of each Hermitian matrix in rising order, and its eigenvectors as columns.

    It reads only the lower triangle, or with "U" the upper.
    """
    return EighResult(*operators.eigh(*as_inexact("eigh", a), _triangle("eigh", UPLO)))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    """The eigenvalues that `eigh` gives."""
    return operators.eigvalsh(*as_inexact("eigvalsh", a), _triangle("eigvalsh", UPLO))


def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues of each square matrix, and its eigenvectors as columns.

    Before NumPy 2.5 the values decide if the results are complex. It waits, and runs on the host.
    """
    return EigResult(*_eigen("eig", a, has_vectors=True))


def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues that `eig` gives."""
    return _eigen("eigvals", a, has_vectors=False)[0]


def _eigen(name: str, a: ArrayLike, has_vectors: bool) -> list[Array]:
    (a,) = as_inexact(name, a)
    check(name, square_side, a.shape)
    if _core.is_recording() and is_tracked(a):
        raise AutogradError(
            f"np.linalg.{name}: it has no gradient. Use eigh for a Hermitian matrix, "
            "or pass a.detach()"
        )
    try:
        found = operators.eig(
            a.to_device(cpu()) if a.device.device_type == "gpu" else a, has_vectors
        )
        results = found if has_vectors else [found]
        is_real = not results[0].asnumpy().imag.any() and a.dtype.kind == "f" and _MAY_BE_REAL
    except LinAlgError as error:  # one operator serves both functions
        raise LinAlgError(str(error).replace("linalg.eig:", f"linalg.{name}:")) from None
    return [(op.copy(each.real) if is_real else each).to_device(a.device) for each in results]


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """`U`, the singular values `S` in falling order, and `Vh`, so that `a` is `(U * S) @ Vh`.

    With `full_matrices`, `U` and `Vh` are extended to be square. Without `compute_uv`, the result
    is only `S`. For `hermitian` matrices it uses `eigh`, which is faster.
    """
    (a,) = as_inexact("svd", a)
    if not hermitian:
        return SVDResult(*operators.svd(a, bool(full_matrices))) if compute_uv else svdvals(a)
    if not compute_uv:
        return -op.sort(-abs(eigvalsh(a)))
    values, vectors = eigh(a)
    order = op.flip(op.argsort(abs(values)), -1)
    values = op.take_along_axis(values, order)
    u = op.take_along_axis(vectors, order[..., None, :])
    return SVDResult(u, abs(values), adjoint(op.where(values[..., None, :] < 0, -u, u)))


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of each matrix, in falling order."""
    return operators.svdvals(*as_inexact("svdvals", x))
