"""The reference for random numbers: the same cipher and transforms as the kernels, in arrays.

Words are kept in uint64, where a product of two of them is exact.
"""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

from plait.ops.core.dtypes import DType, float64

WORD = 2**32 - 1

Fractions = Callable[[int], list[Any]]
"""Given n, returns two uniform numbers for each element, from the n-th block of its stream."""


def philox(counter: list[Any], key: list[Any]) -> list[Any]:
    """Philox4x32-10: four words from a counter of four and a key of two."""
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        p0, p1 = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & WORD, (p0 >> 32) ^ c3 ^ k1, p0 & WORD
        k0, k1 = (k0 + 0x9E3779B9) & WORD, (k1 + 0xBB67AE85) & WORD
    return [c0, c1, c2, c3]


def uniform(xp: ModuleType, seed: Any, low: Any, high: Any, dtype: DType) -> Any:
    if dtype == float64:
        fractions = _float64_fractions(_blocks(xp, seed, low.size, per_block=2))
    else:
        fractions = [(word >> 8) * 2.0**-24 for word in _blocks(xp, seed, low.size, per_block=4)]
    u = _interleave(xp, fractions, low.size)
    values = (low.astype(float64) * (1 - u) + high.astype(float64) * u).astype(dtype)
    return xp.where((values >= high) | (values < low), low, values)


def normal(xp: ModuleType, seed: Any, mean: Any, deviation: Any, dtype: DType) -> Any:
    u, v = _float64_fractions(_blocks(xp, seed, mean.size, per_block=2))
    radius, angle = xp.sqrt(-2 * xp.log(1 - u)), 2 * math.pi * v
    z = _interleave(xp, [radius * xp.cos(angle), radius * xp.sin(angle)], mean.size)
    return (mean + deviation * z).astype(dtype)


def exponential(xp: ModuleType, seed: Any, scale: Any, rate: Any, dtype: DType) -> Any:
    u = _interleave(xp, _float64_fractions(_blocks(xp, seed, scale.size, per_block=2)), scale.size)
    return ((0 - xp.log(1 - u)) * scale / rate).astype(dtype)


def gamma(xp: ModuleType, seed: Any, shape: Any, scale: Any, dtype: DType) -> Any:
    """Marsaglia and Tsang's method."""
    d = xp.where(shape < 1, shape + 1, shape) - 1 / 3

    def attempt(fractions: Fractions, n: int) -> tuple[Any, Any]:
        (u, v), (test, boost) = fractions(2 * n), fractions(2 * n + 1)
        z = xp.sqrt(-2 * xp.log(1 - u)) * xp.cos(2 * math.pi * v)
        w = z / (3 * xp.sqrt(d))
        is_accepted = xp.log(1 - test) < z * z / 2 + d * (3 * xp.log1p(w) - w * (3 + w * (3 + w)))
        boost = xp.where(shape < 1, xp.exp(xp.log(1 - boost) / shape), 1)
        return is_accepted, d * ((1 + w) * (1 + w) * (1 + w)) * boost * scale

    start = xp.where((shape > 0) & (scale > 0), shape, math.nan)
    return _by_rejection(xp, seed, start, attempt).astype(dtype)


def poisson(xp: ModuleType, seed: Any, mean: Any, _: Any, dtype: DType) -> Any:
    """A small mean by inversion, and a large one by Hoermann's transformed rejection."""
    b = 0.931 + 2.53 * xp.sqrt(mean)
    a = 0.02483 * b - 0.059
    log_factorial = xp.vectorize(lambda k: math.lgamma(k + 1) if 0 <= k < 1e300 else math.inf)

    def attempt(fractions: Fractions, n: int) -> tuple[Any, Any]:
        first, second = fractions(n)
        probabilities = xp.cumprod([xp.exp(-mean), *(mean / k for k in range(1, 64))], axis=0)
        counted = (xp.cumsum(probabilities, axis=0) <= first).sum(axis=0)

        u, v = first - 0.5, 1 - second
        edge = 0.5 - xp.abs(u)
        k = xp.floor((2 * a / edge + b) * u + mean + 0.43)
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        is_accepted = xp.log(height) <= k * xp.log(mean) - mean - log_factorial(k)
        is_accepted &= (k >= 0) & ((edge >= 0.013) | (v <= edge))
        is_accepted |= (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        return is_accepted | (mean < 10), xp.where(mean < 10, counted, k)

    return _by_rejection(xp, seed, xp.where(mean >= 0, mean, math.nan), attempt).astype(dtype)


def _by_rejection(
    xp: ModuleType, seed: Any, start: Any, attempt: Callable[[Fractions, int], tuple[Any, Any]]
) -> Any:
    """Replaces each finite element of `start` by its first accepted attempt. It blocks on a GPU."""
    keys = _blocks(xp, seed, start.size, per_block=1)

    def fractions(number: int) -> list[Any]:
        return _float64_fractions(philox([number, 0, *keys[2:]], keys[:2]))

    result, is_pending, attempts = start, xp.isfinite(start), 0
    while is_pending.any():
        is_accepted, values = attempt(fractions, attempts)
        result = xp.where(is_pending & is_accepted, values, result)
        is_pending, attempts = is_pending & ~is_accepted, attempts + 1
    return result


def randint(xp: ModuleType, seed: Any, low: Any, high: Any, dtype: DType) -> Any:
    """The top 64 bits of the 128-bit block times the 64-bit range, by long multiplication."""
    words = _blocks(xp, seed, low.size, per_block=1)
    product = [xp.zeros_like(words[0]) for _ in range(6)]
    for j, digit in enumerate(_split((high - low).astype(xp.uint64))):
        carry = 0
        for i, word in enumerate(words):
            product[i + j], carry = _split(product[i + j] + word * digit + carry)
        product[4 + j] = carry
    return (low + (product[4] | product[5] << 32).astype(low.dtype)).astype(dtype)


def _split(value: Any) -> list[Any]:
    return [value & WORD, value >> 32]


def _blocks(xp: ModuleType, seed: Any, elements: int, per_block: int) -> list[Any]:
    key, draw = seed.astype(xp.uint64).reshape(2, 1)
    numbers = xp.arange(-(-elements // per_block), dtype=xp.uint64)
    return philox(_split(numbers) + _split(draw), _split(key))


def _float64_fractions(words: list[Any]) -> list[Any]:
    return [((words[i] | words[i + 1] << 32) >> 11) * 2.0**-53 for i in (0, 2)]


def _interleave(xp: ModuleType, columns: list[Any], elements: int) -> Any:
    return xp.stack(columns, axis=1).reshape(-1)[:elements]
