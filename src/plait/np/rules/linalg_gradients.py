"""The gradients of `np.linalg`'s operators, written with the arrays and operators of `plait.np`.

That for a complex number is the gradient for its real part plus `i` times that for its imaginary
part. So where the formula for real matrices transposes, these take the adjoint.
"""

from collections.abc import Callable
from typing import Any

from plait.np._array import ndarray
from plait.np.rules.face import NP
from plait.ops.core.dtypes import bool_
from plait.ops.core.gradients import Gradient, as_class


class _NumpyOperators:
    """`np.solve(a, b)` calls the operator `np.linalg.solve`, and `np.tril(a)` calls `np.tril`."""

    def __init__(self, F: Any) -> None:
        self._F = F

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self._F, f"{NP.prefix}linalg.{name}", None)
        function = function or getattr(self._F, NP.prefix + name)
        return lambda *args, **kwargs: _as_numpy(function(*args, **kwargs))


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [as_class(each, ndarray) for each in value]
    return as_class(value, ndarray) if hasattr(value, "context") else value


def gradient(of: object, formula: Callable[..., Any], *needs: object) -> Gradient:
    """The Gradient that is `formula(np, head, *needs)`."""

    def compute(F: Any, *values: Any) -> Any:
        return as_class(formula(_NumpyOperators(F), *map(_as_numpy, values)), F.array_class)

    return Gradient(of, compute, *needs)


def conjugate(a: Any) -> Any:
    """Unlike `a.conj()`, it does not copy real numbers."""
    return a.conj() if a.dtype.kind == "c" else a


def adjoint(a: Any) -> Any:
    """The conjugate transpose of each matrix."""
    return conjugate(a).mT


def _hermitian_part(a: Any) -> Any:
    return (a + adjoint(a)) / 2


def _mirrored_lower(np: Any, a: Any) -> Any:
    """The Hermitian matrices that have the lower triangles of `a`."""
    return _hermitian_part(np.tril(a) + np.tril(a, -1))


def _identity(np: Any, a: Any) -> Any:
    return np.eye(a.shape[-1], dtype=bool_, device=a.device)


def _is_unused(np: Any, head: Any) -> Any:
    """For each column, whether its gradient is all zero."""
    return np.all(head == 0, -2, keepdims=True)


def _fold_complement(basis: Any, head: Any, count: int) -> tuple[Any, Any]:
    """The first `count` columns of a unitary matrix, and a gradient for them alone.

    The other columns are any basis of the remaining space, so they turn only as these do.
    """
    if basis.shape[-1] == count:
        return basis, head
    first = basis[..., :count]
    return first, head[..., :count] - basis[..., count:] @ (adjoint(head[..., count:]) @ first)


def of_inv(np: Any, head: Any, inverse: Any) -> Any:
    inverse = adjoint(inverse)
    return -(inverse @ head @ inverse)


def of_solve_for_b(np: Any, head: Any, a: Any) -> Any:
    return np.solve(adjoint(a), head)


def of_solve_for_vector(np: Any, head: Any, a: Any) -> Any:
    return of_solve_for_b(np, head, a)[..., 0]


def of_solve_for_a(np: Any, head: Any, a: Any, x: Any) -> Any:
    return -of_solve_for_b(np, head, a) @ adjoint(x)


def of_complex_det(np: Any, head: Any, a: Any, det: Any) -> Any:
    return (head * det.conj())[..., None, None] * adjoint(np.inv(a))


def of_complex_slogdet(np: Any, heads: Any, a: Any, sign: Any) -> Any:
    turn = heads[0] * sign.conj()
    weight = heads[1] + (turn - turn.conj()) / 2
    return weight[..., None, None] * adjoint(np.inv(a))


def of_cholesky(np: Any, head: Any, factor: Any) -> Any:
    inverse = np.inv(factor)
    return adjoint(inverse) @ _mirrored_lower(np, adjoint(factor) @ head) @ inverse / 2


def of_eigvalsh(np: Any, head: Any, a: Any, triangle: str) -> Any:
    vectors = np.eigh(a, triangle)[1]
    return (vectors * head[..., None, :]) @ adjoint(vectors)


def of_eigh(np: Any, heads: Any, values: Any, vectors: Any) -> Any:
    """Equal eigenvalues give NaN or infinity, unless neither of their vectors is used."""
    values, unused = values[..., None, :], _is_unused(np, heads[1])
    identity, gaps = _identity(np, vectors), values - values.mT
    gaps = np.where(identity | (unused & unused.mT & (gaps == 0)), 1, gaps)
    inner = np.where(identity, heads[0][..., None, :], adjoint(vectors) @ heads[1] / gaps)
    return vectors @ _hermitian_part(inner) @ adjoint(vectors)


def of_svdvals(np: Any, head: Any, a: Any) -> Any:
    u, _, vh = np.svd(a, False)
    return (u * head[..., None, :]) @ vh


def of_svd(np: Any, heads: Any, u: Any, s: Any, vh: Any) -> Any:
    """Equal singular values give NaN or infinity, unless none of their vectors is used."""
    count, s = s.shape[-1], s[..., None, :]
    u, u_head = _fold_complement(u, heads[0], count)
    v, v_head = _fold_complement(adjoint(vh), adjoint(heads[2]), count)
    unused = _is_unused(np, u_head) & _is_unused(np, v_head)
    identity, both_unused = _identity(np, s), unused & unused.mT

    u_turn, v_turn = adjoint(u) @ u_head, adjoint(v) @ v_head
    u_skew, v_skew = (u_turn - adjoint(u_turn)) / 2, (v_turn - adjoint(v_turn)) / 2
    gaps, sums = s - s.mT, s + s.mT
    gaps = np.where(identity | (both_unused & (gaps == 0)), 1, gaps)
    sums = np.where((identity | both_unused) & (sums == 0), 1, sums)
    inner = np.where(identity, heads[1][..., None, :], (u_skew + v_skew) / gaps)
    left = u @ (inner + (u_skew - v_skew) / sums)

    s = np.where(unused & (s == 0), 1, s)
    if u.shape[-2] > count:
        left = left + (u_head - u @ u_turn) / s
    if v.shape[-2] > count:
        return left @ adjoint(v) + u @ adjoint((v_head - v @ v_turn) / s)
    return left @ adjoint(v)


def of_qr(np: Any, heads: Any, q: Any, r: Any) -> Any:
    count = min(q.shape[-2], r.shape[-1])
    q, q_head = _fold_complement(q, heads[0], count)
    r, r_head = r[..., :count, :], heads[1][..., :count, :]
    if r.shape[-1] > count:  # the first columns decide Q, and the others are only turned by it
        rest, rest_head = r[..., count:], r_head[..., count:]
        q_head = q_head + q @ rest @ adjoint(rest_head)
        first = of_qr(np, (q_head, r_head[..., :count]), q, r[..., :count])
        return np.concatenate([first, q @ rest_head], -1)
    inner = _mirrored_lower(np, r @ adjoint(r_head) - adjoint(q_head) @ q)
    return adjoint(np.solve(r, adjoint(q_head + q @ inner)))


def of_r(np: Any, head: Any, a: Any) -> Any:
    q, r = np.qr(a, "reduced")
    return of_qr(np, (np.zeros_like(q), head), q, r)
