"""The reference for random numbers: the same cipher and transforms as the kernels, in arrays.

Words are kept in uint64, where a product of two of them is exact.
"""

import math
from types import ModuleType
from typing import Any

from plait.ops.dtypes import DType, float64

WORD = 2**32 - 1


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
        fractions = _fine_fractions(_blocks(xp, seed, low.size, per_block=2))
    else:
        fractions = [(word >> 8) * 2.0**-24 for word in _blocks(xp, seed, low.size, per_block=4)]
    u = _interleave(xp, fractions, low.size)
    values = (low.astype(float64) * (1 - u) + high.astype(float64) * u).astype(dtype)
    return xp.where((values >= high) | (values < low), low, values)


def normal(xp: ModuleType, seed: Any, mean: Any, deviation: Any, dtype: DType) -> Any:
    u, v = _fine_fractions(_blocks(xp, seed, mean.size, per_block=2))
    radius, angle = xp.sqrt(-2 * xp.log(1 - u)), 2 * math.pi * v
    z = _interleave(xp, [radius * xp.cos(angle), radius * xp.sin(angle)], mean.size)
    return (mean + deviation * z).astype(dtype)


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


def _fine_fractions(words: list[Any]) -> list[Any]:
    return [((words[i] | words[i + 1] << 32) >> 11) * 2.0**-53 for i in (0, 2)]


def _interleave(xp: ModuleType, columns: list[Any], elements: int) -> Any:
    return xp.stack(columns, axis=1).reshape(-1)[:elements]
