"""Matrices with known properties."""

# ruff: noqa: NPY002

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from plait import ndarray as nd
from plait.ops.core.specs import Shape


def create_vector(size: int, dtype: DTypeLike = np.int64) -> Any:
    """The numbers from 0 up to `size`."""
    return nd.arange(size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: DTypeLike = np.int64) -> Any:
    """Each element is the number of its row."""
    return nd.broadcast_to(create_vector(rows, dtype).reshape(rows, 1), (rows, columns))


def get_identity_mat(size: int) -> Any:
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> Any:
    """A stack of two identity matrices."""
    return nd.stack(nd.eye(size), nd.eye(size))


def new_orthonormal_matrix_2d(n: int) -> Any:
    return np.linalg.qr(np.random.standard_normal((n, n))).Q


def _eigenvalues(n: int) -> Any:
    return np.diag(np.random.choice([-1, 1], n) * (np.arange(n) + np.random.uniform(1, 1.5, n)))


def new_sym_matrix_with_real_eigvals_2d(n: int) -> Any:
    """A random symmetric matrix, whose eigenvalues are well apart."""
    basis = new_orthonormal_matrix_2d(n)
    return basis @ _eigenvalues(n) @ basis.T


def new_matrix_with_real_eigvals_2d(n: int) -> Any:
    """A random matrix whose eigenvalues are real and well apart, and well conditioned."""
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, (n, 1))
    return basis @ _eigenvalues(n) @ np.linalg.inv(basis)


def _stacked(make: Callable[[int], Any], shape: Shape) -> Any:
    return np.reshape([make(shape[-1]) for _ in np.ndindex(*shape[:-2])], shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> Any:
    return _stacked(new_sym_matrix_with_real_eigvals_2d, shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> Any:
    return _stacked(new_matrix_with_real_eigvals_2d, shape)
