"""Random arrays, with the names of `numpy.random`. The numbers are Plait's own, not NumPy's.

The functions draw from the device's generator, as `nd.random` does. A `Generator` has its own.
"""

import math
from numbers import Integral
from typing import Any

import numpy

from plait import _core
from plait.engine._context import seed as _seed
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, named
from plait.np._array import Array, ArrayLike, ndarray
from plait.np._conversion import asarray, axis_of, first_device, host_numbers, is_number, to_python
from plait.np._operators import op
from plait.np._scalars import as_scalar
from plait.ops.core import attributes
from plait.ops.core.dtypes import float64, int64
from plait.ops.core.specs import Shape, broadcast_shapes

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

_SAMPLERS = {
    name: getattr(op, f"random.{name}") for name in ("uniform", "normal", "exponential", "integers")
}

_PROBABILITY_TOLERANCE = 1e-4  # for their sum, which leaves room for float32 rounding


def _key_from_seed(seed: Any) -> int:
    seed = to_python(seed)
    try:
        return int(numpy.random.SeedSequence(seed).generate_state(1, numpy.uint64).view(int64)[0])
    except (TypeError, ValueError):
        raise attributes.wrong_type("the seed", "integers from 0 up, or None", seed) from None


class Generator:
    """A stream of random draws. Make one with `default_rng`.

    Without `size`, a draw has the shape that its parameters broadcast to.
    """

    def __init__(self, key: int | None) -> None:
        self._key, self._draws = key, 0

    def random(self, size: Any = None, dtype: Any = float64, *, device: Any = None) -> Array:
        """Uniform draws from `[0, 1)`."""
        return self._draw("uniform", 0, 1, size, dtype, device)

    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Uniform draws from `[low, high)`."""
        if is_number(low) and is_number(high):
            return self._draw("uniform", low, high, size, float64, device)
        (low, high), shape = _parameters("uniform", (low, high), size, device)
        return _as_drawn(low + (high - low) * self.random(shape, device=low.device), size)

    def standard_normal(
        self, size: Any = None, dtype: Any = float64, *, device: Any = None
    ) -> Array:
        """Normal draws of mean 0 and standard deviation 1."""
        return self._draw("normal", 0, 1, size, dtype, device)

    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Normal draws of mean `loc` and standard deviation `scale`."""
        if is_number(loc) and is_number(scale) and scale > 0:
            return self._draw("normal", loc, scale, size, float64, device)
        _check_scale("normal", scale)
        (loc, scale), shape = _parameters("normal", (loc, scale), size, device)
        return _as_drawn(loc + scale * self.standard_normal(shape, device=loc.device), size)

    def exponential(self, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None) -> Array:
        """Exponential draws of mean `scale`."""
        _check_scale("exponential", scale)
        (scale,), shape = _parameters("exponential", (scale,), size, device)
        draws = self._draw("exponential", 1, None, shape, float64, scale.device)
        return _as_drawn(scale * draws, size)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Any = None,
        dtype: Any = int64,
        endpoint: bool = False,
        *,
        device: Any = None,
    ) -> Array:
        """Integers from `[low, high)`, or with one bound `[0, low)`. `endpoint` includes `high`."""
        bounds = (0, low) if high is None else (low, high)
        low, high = (
            attributes.integer("np.random.integers: a bound", to_python(bound)) for bound in bounds
        )
        return self._draw("integers", low, high + bool(endpoint), size, dtype, device)

    def permutation(self, x: ArrayLike, axis: int = 0, *, device: Any = None) -> Array:
        """A copy of `x` with `axis` in a random order, or for an integer, `arange(x)` in one."""
        if isinstance(x, Integral):
            count = attributes.integer("np.random.permutation: x", x, lowest=0)
            return op.argsort(self.integers(-(2**63), 2**63 - 1, count, device=device))
        x = asarray(x, device=device)
        count = x.shape[axis_of("random.permutation", x, axis)]
        return op.take(x, self.permutation(count, device=x.device), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put an array's `axis`, or a list, in a random order, in place."""
        if isinstance(x, list):
            x[:] = [x[at] for at in self.permutation(len(x)).tolist()]
        elif isinstance(x, _core.Array | numpy.ndarray):
            x[...] = self.permutation(x, axis)  # type: ignore[index]
        else:
            raise ArgumentTypeError(
                f"np.random.shuffle: needs an array or a list, not {type(x).__name__}"
            )

    def choice(
        self,
        a: ArrayLike,
        size: Any = None,
        replace: bool = True,
        p: ArrayLike = None,
        axis: int = 0,
        *,
        device: Any = None,
    ) -> Array:
        """Draws from `axis` of `a`, or for an integer from `arange(a)`, with probabilities `p`.

        Without `replace`, none is drawn twice. If `p` is an array of Plait's, it is not waited
        for, and so not checked but scaled to sum to 1.
        """
        device = device or first_device((a, p))
        pool = None if isinstance(a, Integral) else asarray(a, device=device)
        count = int(a) if pool is None else pool.shape[axis_of("random.choice", pool, axis)]
        with named("np.random.choice"):
            shape = _shape(size)
            draws = math.prod(shape)
            if count < (min(draws, 1) if replace else draws):
                raise ArgumentError(
                    f"{draws} cannot be drawn from {count}{'' if replace else ' without replacing'}"
                )
            if p is not None:
                _check_probabilities(p, count, 0 if replace else draws)
        if p is not None:
            chosen = self._weighted(asarray(p, float64, device=device), shape, replace)
        elif replace:
            chosen = self.integers(max(count, 1), size=shape, device=device)
        else:
            chosen = self.permutation(count, device=device)[:draws].reshape(shape)
        return _as_drawn(chosen if pool is None else op.take(pool, chosen, axis), size, False)

    def _weighted(self, probabilities: Array, shape: Shape, replace: bool) -> Array:
        if replace:
            totals = op.cumsum(probabilities)
            points = self.random(shape, device=probabilities.device) * op.max(totals, initial=0)
            return op.searchsorted(totals[:-1], points, "right")
        # Sorting exponential draws with these rates gives a weighted order, without replacement.
        times = self.exponential(1 / probabilities)
        return op.argsort(times)[: math.prod(shape)].reshape(shape)

    def _draw(self, name: str, a: Any, b: Any, size: Any, dtype: Any, device: Any) -> Array:
        sampler, shape = _SAMPLERS[name], () if size is None else size
        if self._key is None:
            return _as_drawn(sampler(a, b, shape, dtype, device), size)
        number = self._draws
        self._draws = number + 1
        try:
            return _as_drawn(sampler(a, b, shape, dtype, device, self._key, number), size)
        except PlaitError:
            self._draws = number  # a refused call changes nothing
            raise


def _as_drawn(draws: Array, size: Any, is_weak: bool = True) -> Array:
    """Without a size, NumPy gives a single draw as a number, and a real one as a Python float."""
    if draws.ndim:
        return draws
    return as_scalar(draws, is_weak) if size is None else _core.view_as(draws, ndarray)


def _shape(size: Any) -> Shape:
    return () if size is None else attributes.integers("size", to_python(size), lowest=0)


def _parameters(
    name: str, given: tuple[ArrayLike, ...], size: Any, device: Any
) -> tuple[list[Array], Shape]:
    device = device or first_device(given)
    arrays = [asarray(each, float64, device=device) for each in given]
    with named(f"np.random.{name}"):
        shape = broadcast_shapes([each.shape for each in arrays])
        if size is not None and broadcast_shapes([shape, _shape(size)]) != _shape(size):
            raise ArgumentError(f"parameters of shape {shape} do not fit size {size}")
    return arrays, shape if size is None else _shape(size)


def _check_scale(name: str, scale: ArrayLike) -> None:
    """An array of Plait's is not checked, since that would wait for it."""
    what = f"np.random.{name}: scale"
    if first_device(scale) is None and (host_numbers(scale, what) < 0).any():
        raise ArgumentError(f"{what} cannot be negative, got {scale}")


def _check_probabilities(p: ArrayLike, count: int, distinct: int) -> None:
    is_ours = first_device(p) is not None
    probabilities = asarray(p) if is_ours else host_numbers(p, "p")
    if probabilities.shape != (count,):
        raise ArgumentError(f"p must have shape {(count,)}, not {probabilities.shape}")
    if is_ours:
        return
    if (probabilities < 0).any() or not abs(probabilities.sum() - 1) <= _PROBABILITY_TOLERANCE:
        raise ArgumentError("p must be probabilities, none negative, that sum to 1")
    if numpy.count_nonzero(probabilities) < distinct:
        raise ArgumentError(f"fewer than {distinct} of p are above 0")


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
    _seed(_key_from_seed(None) % 2**31 if seed is None else seed)


def default_rng(seed: Any = None) -> Generator:
    """A generator with a stream of its own. The seed is an integer, several, or None for any."""
    return seed if isinstance(seed, Generator) else Generator(_key_from_seed(seed))


def rand(*sizes: int, device: Any = None) -> Array:
    """Uniform draws from `[0, 1)`, with the sizes given one by one."""
    return random(sizes or None, device=device)


def randn(*sizes: int, device: Any = None) -> Array:
    """Standard normal draws, with the sizes given one by one."""
    return standard_normal(sizes or None, device=device)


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
