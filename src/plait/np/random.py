"""Random arrays, with the names of `numpy.random`. The numbers are Plait's own, not NumPy's.

The functions draw from the device's generator, as `nd.random` does. A `Generator` has its own.
"""

from typing import Any

from plait.engine._context import seed as _seed
from plait.np._array import Array, ArrayLike
from plait.np._generator import Generator, fresh_key

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "exponential",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "random_sample",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

_shared = Generator(None)

choice = _shared.choice
exponential = _shared.exponential
normal = _shared.normal
permutation = _shared.permutation
random = random_sample = _shared.random
shuffle = _shared.shuffle
standard_normal = _shared.standard_normal
uniform = _shared.uniform


def seed(seed: int | None = None) -> None:
    """Restart every device's generator, as `plait.random.seed` does, by default unpredictably."""
    _seed(fresh_key(None) % 2**31 if seed is None else seed)


def default_rng(seed: Any = None) -> Generator:
    """A generator with a stream of its own. The seed is an integer, several, or None for any."""
    return seed if isinstance(seed, Generator) else Generator(fresh_key(seed))


def rand(*sizes: int, device: Any = None) -> Array:
    """Uniform draws from `[0, 1)`, with the sizes given one by one."""
    return random(sizes, device=device)


def randn(*sizes: int, device: Any = None) -> Array:
    """Standard normal draws, with the sizes given one by one."""
    return standard_normal(sizes, device=device)


def randint(
    low: ArrayLike,
    high: ArrayLike = None,
    size: Any = None,
    dtype: Any = int,
    *,
    device: Any = None,
) -> Array:
    """Integers from `[low, high)`, or with one bound from `[0, low)`."""
    return _shared.integers(low, high, size, dtype, device=device)
