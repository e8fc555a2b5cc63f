"""The calls that linalg.py times. Eigenvectors and the like differ in sign, so are not returned."""

import numpy as np

solve, inv, cholesky = np.linalg.solve, np.linalg.inv, np.linalg.cholesky


def slogdet(a):
    return np.linalg.slogdet(a).logabsdet


def eigh(a):
    return np.linalg.eigh(a).eigenvalues


def svd(a):
    return np.linalg.svd(a).S


def qr(a):
    return np.linalg.qr(a).R


def norm(a):
    return np.linalg.norm(a, axis=(-2, -1))


def einsum_product(a, b):
    return np.einsum("...ij,...kj->...ik", a, b, optimize=True)


def einsum_form(x, a):
    return np.einsum("...i,...ij,...j->...", x, a, x, optimize=True)


def einsum_rows(a, b):
    return np.einsum("...i,...i->...", a, b)


def fft(x):
    return np.fft.fft(x)


def rfft(x):
    return np.fft.rfft(x)


def fft2(a):
    return np.fft.fft2(a)
