"""Random arrays, with the names of `numpy.random`. The numbers are Plait's own, not NumPy's.

Once it is seeded, the functions draw from the device's generator, as `nd.random` does. A
`Generator` has its own. `RandomState` and the bit generators give NumPy's numbers.
"""

import math
from numbers import Integral
from typing import Any

import numpy
from numpy.random import (
    MT19937,
    PCG64,
    PCG64DXSM,
    SFC64,
    BitGenerator,
    Philox,
    SeedSequence,
    bit_generator,
)

from plait import _core
from plait.engine._context import Context, cpu
from plait.engine._context import seed as _seed
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, named
from plait.np._array import Array, ArrayLike
from plait.np._conversion import asarray, axis_of, first_device, host_numbers, is_number, to_python
from plait.np._distributions import Distributions
from plait.np._numpy_generators import NumPyGenerator, RandomState, draw, wrapped
from plait.np._operators import op
from plait.np._parameters import (
    NOT_NEGATIVE,
    as_drawn,
    read_parameters,
    shape_of,
    size_for,
    stored,
    unless,
)
from plait.np.rules.options import context_of
from plait.np.rules.promotion import dtype_of
from plait.ops.core import attributes
from plait.ops.core.dtypes import bool_, float64, int64
from plait.ops.core.specs import Shape

__all__ = [
    "MT19937",
    "PCG64",
    "PCG64DXSM",
    "SFC64",
    "BitGenerator",
    "Generator",
    "Philox",
    "RandomState",
    "SeedSequence",
    "beta",
    "binomial",
    "bit_generator",
    "bytes",
    "chisquare",
    "choice",
    "default_rng",
    "dirichlet",
    "exponential",
    "f",
    "gamma",
    "geometric",
    "get_state",
    "gumbel",
    "hypergeometric",
    "laplace",
    "logistic",
    "lognormal",
    "logseries",
    "multinomial",
    "multivariate_normal",
    "negative_binomial",
    "noncentral_chisquare",
    "noncentral_f",
    "normal",
    "pareto",
    "permutation",
    "poisson",
    "power",
    "rand",
    "randint",
    "randn",
    "random",
    "random_integers",
    "random_sample",
    "ranf",
    "rayleigh",
    "sample",
    "seed",
    "set_state",
    "shuffle",
    "standard_cauchy",
    "standard_exponential",
    "standard_gamma",
    "standard_normal",
    "standard_t",
    "triangular",
    "uniform",
    "vonmises",
    "wald",
    "weibull",
    "zipf",
]

_SAMPLERS = {
    name: getattr(op, f"random.{name}")
    for name in ("uniform", "normal", "exponential", "integers", "standard_gamma", "poisson")
}

_STATE_NAME = "Plait"

_PROBABILITY_TOLERANCE = 1e-4  # for their sum, which leaves room for float32 rounding


def _key_from_seed(seed: Any) -> int:
    seed = to_python(seed)
    try:
        sequence = seed if isinstance(seed, SeedSequence) else SeedSequence(seed)
        return int(sequence.generate_state(1, numpy.uint64).view(int64)[0])
    except (TypeError, ValueError):
        raise attributes.wrong_type("the seed", "integers from 0 up, or None", seed) from None


class Generator(Distributions):
    """A stream of random draws. Make one with `default_rng`.

    Without `size`, a draw has the shape that its parameters broadcast to. Given one of NumPy's bit
    generators in place of a key, it gives NumPy's numbers.
    """

    _children = 0

    def __new__(cls, key: Any = None) -> Any:
        return NumPyGenerator(key) if isinstance(key, BitGenerator) else super().__new__(cls)

    def __init__(self, key: Any = None) -> None:
        self._key, self._draws = key, 0

    def spawn(self, n_children: int) -> list["Generator"]:
        """New generators, whose streams are independent of this one and of each other."""
        first = self._children
        self._children += attributes.integer("np.random.spawn: n_children", n_children, lowest=0)
        entropy = None if self._key is None else self._key % 2**64
        children = range(first, self._children)
        return [default_rng(SeedSequence(entropy, spawn_key=[each])) for each in children]

    def random(
        self, size: Any = None, dtype: Any = float64, out: Any = None, *, device: Any = None
    ) -> Array:
        """Uniform draws from `[0, 1)`."""
        size = size_for("random", size, dtype, out)
        return stored(self._draw("uniform", 0, 1, size, dtype, device), out)

    def uniform(
        self, low: ArrayLike = 0.0, high: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Uniform draws from `[low, high)`."""
        if is_number(low) and is_number(high) and (self._key is not None or not low > high):
            return self._draw("uniform", low, high, size, float64, device)
        (low, high), shape = read_parameters(
            "uniform", size, device, low=(low, None), high=(high, None)
        )
        return as_drawn(low + (high - low) * self.random(shape, device=low.device), size)

    def standard_normal(
        self, size: Any = None, dtype: Any = float64, out: Any = None, *, device: Any = None
    ) -> Array:
        """Normal draws of mean 0 and standard deviation 1."""
        size = size_for("standard_normal", size, dtype, out)
        return stored(self._draw("normal", 0, 1, size, dtype, device), out)

    def normal(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Normal draws of mean `loc` and standard deviation `scale`."""
        if is_number(loc) and is_number(scale) and scale > 0:
            return self._draw("normal", loc, scale, size, float64, device)
        (loc, scale), shape = read_parameters(
            "normal", size, device, loc=(loc, None), scale=(scale, NOT_NEGATIVE)
        )
        return as_drawn(loc + scale * self.standard_normal(shape, device=loc.device), size)

    def exponential(self, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None) -> Array:
        """Exponential draws of mean `scale`."""
        (scale,), shape = read_parameters("exponential", size, device, scale=(scale, NOT_NEGATIVE))
        draws = self._draw("exponential", 1, None, shape, float64, scale.device)
        return as_drawn(scale * draws, size)

    def integers(
        self,
        low: ArrayLike,
        high: ArrayLike = None,
        size: Any = None,
        dtype: Any = int64,
        endpoint: bool = False,
        *,
        device: Any = None,
    ) -> Array:
        """Integers from `[low, high)`, or with one bound `[0, low)`. `endpoint` includes `high`."""
        bounds = (0, low) if high is None else (low, high)
        low, high = map(to_python, bounds)
        if _suit_the_sampler(low, high, dtype, endpoint):
            return self._draw("integers", int(low), int(high) + bool(endpoint), size, dtype, device)
        device = device or first_device(bounds)
        return draw(
            self._numpy_generator().integers, low, high, size, dtype, endpoint, device=device
        )

    def permutation(self, x: ArrayLike, axis: int = 0, *, device: Any = None) -> Array:
        """A copy of `x` with `axis` in a random order, or for an integer, `arange(x)` in one."""
        if isinstance(x, Integral):
            count = attributes.integer("np.random.permutation: x", x, lowest=0)
            return op.argsort(self.integers(-(2**63), 2**63 - 1, count, device=device))
        if (items := _non_numbers(x)) is not None:
            return items.take(self.permutation(items.shape[axis]).asnumpy(), axis)
        x = asarray(x, device=device)
        count = x.shape[axis_of("random.permutation", x, axis)]
        return op.take(x, self.permutation(count, device=x.device), axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put an array's `axis`, or a list, in a random order, in place."""
        if isinstance(x, list):
            x[:] = [x[at] for at in self.permutation(len(x)).tolist()]
        elif isinstance(x, numpy.ndarray):
            x[...] = x.take(
                self.permutation(x.shape[axis_of("random.shuffle", x, axis)]).asnumpy(), axis
            )
        elif isinstance(x, _core.Array):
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
        shuffle: bool = True,
        *,
        device: Any = None,
    ) -> Array:
        """Draws from `axis` of `a`, or for an integer from `arange(a)`, with probabilities `p`.

        Without `replace`, none is drawn twice. The order is always random. If `p` is an array of
        Plait's, it is scaled to sum to 1, and any fault in it is raised when the draws are read.
        """
        if (items := _non_numbers(a)) is not None:
            chosen = self.choice(items.shape[axis], size, replace, p, device=device)
            return items.take(chosen.asnumpy(), axis)
        device = device or first_device((a, p))
        pool = None if isinstance(a, Integral) else asarray(a, device=device)
        count = int(a) if pool is None else pool.shape[axis_of("random.choice", pool, axis)]
        with named("np.random.choice"):
            shape = shape_of(size)
            draws = math.prod(shape)
            if count < (min(draws, 1) if replace else draws):
                raise ArgumentError(
                    f"{draws} cannot be drawn from {count}{'' if replace else ' without replacing'}"
                )
            if p is not None:
                p = _checked_probabilities(p, count, 0 if replace else draws)
        if p is not None:
            chosen = self._weighted(asarray(p, float64, device=device), shape, replace)
        elif replace:
            chosen = self.integers(max(count, 1), size=shape, device=device)
        else:
            chosen = self.permutation(count, device=device)[:draws].reshape(shape)
        return as_drawn(chosen if pool is None else op.take(pool, chosen, axis), size, False)

    def _weighted(self, probabilities: Array, shape: Shape, replace: bool) -> Array:
        if replace:
            totals = op.cumsum(probabilities)
            points = self.random(shape, device=probabilities.device) * op.max(totals, initial=0)
            return op.searchsorted(totals[:-1], points, "right")
        # Sorting exponential draws with these rates gives a weighted order, without replacement.
        times = (1 / abs(probabilities)) * self._exponential(probabilities.shape, probabilities)
        return op.argsort(times)[: math.prod(shape)].reshape(shape)

    def _draw(self, name: str, a: Any, b: Any, size: Any, dtype: Any, device: Any) -> Array:
        sampler, shape = _SAMPLERS[name], () if size is None else size
        if self._key is None:
            if Context._is_seeded or context_of(device)._is_seeded:
                return as_drawn(sampler(a, b, shape, dtype, device), size)
            return _unseeded._draw(name, a, b, size, dtype, device)
        number = self._draws
        self._draws = number + 1
        try:
            return as_drawn(sampler(a, b, shape, dtype, device, self._key, number), size)
        except PlaitError:
            self._draws = number  # a refused call changes nothing
            raise


Generator.register(NumPyGenerator)


def _suit_the_sampler(low: Any, high: Any, dtype: Any, endpoint: bool) -> bool:
    """It takes single bounds within int64. NumPy takes arrays, whole floats, uint64 and bool."""
    if not (isinstance(low, int | numpy.integer) and isinstance(high, int | numpy.integer)):
        return False
    is_bool = dtype is not int64 and dtype_of(dtype) == bool_
    return int(high) + bool(endpoint) < 2**63 and not is_bool


def _non_numbers(source: ArrayLike) -> Any:
    """Strings, dates or objects as a NumPy array, and None for anything else."""
    if isinstance(source, Integral | str) or first_device(source) is not None:
        return None
    try:
        items = numpy.asarray(source)
    except ValueError:  # it is ragged, which `asarray` goes on to report
        return None
    return items if items.ndim and items.dtype.kind not in "biufc" else None


def _checked_probabilities(p: ArrayLike, count: int, distinct: int) -> ArrayLike:
    is_ours = first_device(p) is not None
    probabilities = asarray(p) if is_ours else host_numbers(p, "p")
    if probabilities.shape != (count,):
        raise ArgumentError(f"p must have shape {(count,)}, not {probabilities.shape}")
    if is_ours:
        p = asarray(probabilities, float64)
        is_wrong = (p < 0).any() | ~op.isfinite(p.sum()) | (op.count_nonzero(p) < max(distinct, 1))
        needs = f"finite, none negative, and at least {max(distinct, 1)} of them above 0"
        return unless(is_wrong, f"np.random.choice: p must be {needs}", p)
    if (probabilities < 0).any() or not abs(probabilities.sum() - 1) <= _PROBABILITY_TOLERANCE:
        raise ArgumentError("p must be probabilities, none negative, that sum to 1")
    if numpy.count_nonzero(probabilities) < distinct:
        raise ArgumentError(f"fewer than {distinct} of p are above 0")
    return probabilities


_shared = Generator(None)

# A device's generator starts alike in every process, as in MXNet. So until a seed, this one draws.
_unseeded = Generator(_key_from_seed(None))

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
gumbel = _shared.gumbel
hypergeometric = _shared.hypergeometric
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
logseries = _shared.logseries
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
noncentral_chisquare = _shared.noncentral_chisquare
noncentral_f = _shared.noncentral_f
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
rayleigh = _shared.rayleigh
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
uniform = _shared.uniform
vonmises = _shared.vonmises
wald = _shared.wald
weibull = _shared.weibull
zipf = _shared.zipf
random = random_sample = ranf = sample = _shared.random


def seed(seed: Any = None) -> None:
    """Restart every device's generator, as `plait.random.seed` does, by default unpredictably."""
    is_several = isinstance(seed := to_python(seed), list | tuple | numpy.ndarray)
    _seed(_key_from_seed(seed) % 2**31 if seed is None or is_several else seed)


def get_state(legacy: bool = True) -> Any:
    """A state from which `set_state` repeats the draws that follow. It has the form of NumPy's.

    A device's generator cannot be read, so this seeds them all again, from the next draw.
    """
    key = _shared.integers(2**32, size=2, device=cpu()).asnumpy().astype(numpy.uint32)
    state = _STATE_NAME, key, 0, 0, 0.0
    set_state(state)
    return state if legacy else {"bit_generator": _STATE_NAME, "state": {"key": key}}


def set_state(state: Any) -> None:
    """Go back to a state from `get_state`. Like `seed`, it also acts on `nd.random`."""
    match state:
        case {"bit_generator": str(name), "state": {"key": key}} | [str(name), key, *_] if (
            name == _STATE_NAME and numpy.shape(key) == (2,)
        ):
            _seed(int(key[0]) << 32 | int(key[1]))
        case _:
            raise ArgumentError(
                "np.random.set_state: the state must come from np.random.get_state. For one of "
                "NumPy's, use RandomState().set_state"
            )


def default_rng(seed: Any = None) -> Generator:
    """A generator with a stream of its own. The seed is an integer, several, or None for any.

    Given one of NumPy's generators or bit generators, it continues that one's stream.
    """
    if isinstance(seed, BitGenerator | numpy.random.Generator | numpy.random.RandomState):
        generator: Generator = wrapped(numpy.random.default_rng(seed))
        return generator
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


def random_integers(
    low: ArrayLike, high: ArrayLike = None, size: Any = None, *, device: Any = None
) -> Array:
    """Integers from `[low, high]`, or with one bound from `[1, low]`. NumPy deprecates it."""
    low, high = (1, low) if high is None else (low, high)
    return _shared.integers(low, high, size, endpoint=True, device=device)
