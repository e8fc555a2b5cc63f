"""The distributions that are derived from the engine's samplers, or left to NumPy."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy

from plait.engine._context import cpu
from plait.engine._errors import ArgumentError, AutogradError
from plait.np._array import Array, ArrayLike
from plait.np._conversion import needs_gradient
from plait.np._numpy_generators import draw
from plait.np._operators import op
from plait.np._parameters import (
    CHANCE,
    NOT_NEGATIVE,
    POSITIVE,
    RATE,
    as_drawn,
    read_parameters,
    shape_of,
    size_for,
    stored,
)
from plait.ops.core import attributes
from plait.ops.core.dtypes import float64, int64
from plait.ops.core.specs import Shape

_BELOW_2_TO_63 = math.nextafter(2.0**63, 0)


def _by_numpy(name: str) -> Callable[..., Any]:
    def method(self: "Distributions", /, *args: Any, **kwargs: Any) -> Any:
        return draw(getattr(self._numpy_generator(), name), *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"Generator.{name}"
    method.__doc__ = f"`numpy.random.Generator.{name}`, seeded from this stream. It draws at once."
    return method


class Distributions(ABC):
    """Methods of `Generator`. Their formulas are part of its streams, and so must not change."""

    @abstractmethod
    def _draw(self, name: str, a: Any, b: Any, size: Any, dtype: Any, device: Any) -> Array:
        """The next draw from the sampler of that name in `rules.sampling`."""

    def _numpy_generator(self) -> numpy.random.Generator:
        entropy = self._draw("integers", 0, 2**63 - 1, 2, int64, cpu())
        return numpy.random.Generator(numpy.random.PCG64(entropy.tolist()))

    def _uniform(self, shape: Shape, like: Array) -> Array:
        return self._draw("uniform", 0, 1, shape, float64, like.device)

    def _normal(self, shape: Shape, like: Array) -> Array:
        return self._draw("normal", 0, 1, shape, float64, like.device)

    def _exponential(self, shape: Shape, like: Array) -> Array:
        return self._draw("exponential", 1, None, shape, float64, like.device)

    def _draw_for_each(self, name: str, a: Array, b: int | None, shape: Shape) -> Array:
        if a.ndim:
            a, shape = op.broadcast_to(a, shape), ()
        return self._draw(name, a.detach(), b, shape, float64, a.device)

    def _gamma(self, a: Array, shape: Shape) -> Array:
        if needs_gradient(a):
            raise AutogradError(
                "np.random: a draw has no gradient for the shape of a gamma distribution, or for "
                "degrees of freedom. Pass x.detach()"
            )
        return self._draw_for_each("standard_gamma", a, 1, shape)

    def _log_gamma(self, a: Array, shape: Shape) -> Array:
        """The logarithms of gamma draws, which for a small `a` would themselves round to 0."""
        return op.log(self._gamma(a + 1, shape)) - self._exponential(shape, a) / a

    def standard_exponential(
        self,
        size: Any = None,
        dtype: Any = float64,
        method: str = "zig",
        out: Any = None,
        *,
        device: Any = None,
    ) -> Array:
        """Exponential draws of mean 1. Both of NumPy's methods give the same ones here."""
        attributes.choice("np.random.standard_exponential: method", method, ["zig", "inv"])
        size = size_for("standard_exponential", size, dtype, out)
        return stored(self._draw("exponential", 1, None, size, dtype, device), out)

    def standard_gamma(
        self,
        shape: ArrayLike,
        size: Any = None,
        dtype: Any = float64,
        out: Any = None,
        *,
        device: Any = None,
    ) -> Array:
        """Gamma draws of scale 1."""
        if numpy.dtype(dtype).kind != "f":
            raise attributes.wrong_type("np.random.standard_gamma: dtype", "a float", dtype)
        size = size_for("standard_gamma", size, dtype, out)
        draws = self.gamma(shape, 1.0, size, device=device)
        return stored(as_drawn(draws.astype(dtype, copy=False), size), out)

    def gamma(
        self, shape: ArrayLike, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Gamma draws of mean `shape * scale`."""
        (a, scale), sizes = read_parameters(
            "gamma", size, device, shape=(shape, NOT_NEGATIVE), scale=(scale, NOT_NEGATIVE)
        )
        return as_drawn(op.where(a == 0, 0, self._gamma(a, sizes)) * scale, size)

    def beta(self, a: ArrayLike, b: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """Beta draws of mean `a / (a + b)`."""
        (a, b), shape = read_parameters("beta", size, device, a=(a, POSITIVE), b=(b, POSITIVE))
        odds = op.exp(self._log_gamma(b, shape) - self._log_gamma(a, shape))
        return as_drawn(1 / (1 + odds), size)

    def dirichlet(self, alpha: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """Vectors that sum to 1, whose means are in the proportions of `alpha`."""
        (alpha,), _ = read_parameters("dirichlet", None, device, alpha=(alpha, NOT_NEGATIVE))
        if alpha.ndim != 1:
            raise ArgumentError(f"np.random.dirichlet: alpha is no vector, but shape {alpha.shape}")
        logs = self._log_gamma(alpha, (*shape_of(size), alpha.size))
        weights = op.exp(logs - logs.max(-1, keepdims=True, initial=-math.inf))
        return weights / weights.sum(-1, keepdims=True)

    def chisquare(self, df: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """Chi-squared draws with `df` degrees of freedom."""
        (df,), shape = read_parameters("chisquare", size, device, df=(df, POSITIVE))
        return as_drawn(2 * self._gamma(df / 2, shape), size)

    def f(
        self, dfnum: ArrayLike, dfden: ArrayLike, size: Any = None, *, device: Any = None
    ) -> Array:
        """Draws of Fisher's F, with these degrees of freedom above and below."""
        (m, n), shape = read_parameters(
            "f", size, device, dfnum=(dfnum, POSITIVE), dfden=(dfden, POSITIVE)
        )
        return as_drawn(self._gamma(m / 2, shape) * n / (self._gamma(n / 2, shape) * m), size)

    def standard_t(self, df: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """Draws of Student's t with `df` degrees of freedom."""
        (df,), shape = read_parameters("standard_t", size, device, df=(df, POSITIVE))
        spread = op.sqrt(df / 2 / self._gamma(df / 2, shape))
        return as_drawn(self._normal(shape, df) * spread, size)

    def standard_cauchy(self, size: Any = None, *, device: Any = None) -> Array:
        """Cauchy draws of median 0 and half-width 1."""
        angles = self._draw("uniform", -math.pi / 2, math.pi / 2, size, float64, device)
        return as_drawn(op.tan(angles), size)

    def lognormal(
        self, mean: ArrayLike = 0.0, sigma: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Draws whose logarithms are normal, with that mean and standard deviation."""
        (mean, sigma), shape = read_parameters(
            "lognormal", size, device, mean=(mean, None), sigma=(sigma, NOT_NEGATIVE)
        )
        return as_drawn(op.exp(mean + sigma * self._normal(shape, mean)), size)

    def laplace(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Laplace draws of mean `loc`, whose mean distance from it is `scale`."""
        return self._shifted("laplace", loc, scale, size, device, lambda draw: draw() - draw())

    def logistic(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Logistic draws of mean `loc`."""
        return self._shifted(
            "logistic", loc, scale, size, device, lambda draw: op.log(draw() / draw())
        )

    def gumbel(
        self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None
    ) -> Array:
        """Gumbel draws of mode `loc`."""
        return self._shifted("gumbel", loc, scale, size, device, lambda draw: -op.log(draw()))

    def _shifted(
        self,
        name: str,
        loc: ArrayLike,
        scale: ArrayLike,
        size: Any,
        device: Any,
        from_exponentials: Callable[[Callable[[], Array]], Array],
    ) -> Array:
        (loc, scale), shape = read_parameters(
            name, size, device, loc=(loc, None), scale=(scale, NOT_NEGATIVE)
        )
        standard = from_exponentials(lambda: self._exponential(shape, loc))
        return as_drawn(loc + scale * standard, size)

    def rayleigh(self, scale: ArrayLike = 1.0, size: Any = None, *, device: Any = None) -> Array:
        """Rayleigh draws of mode `scale`."""
        (scale,), shape = read_parameters("rayleigh", size, device, scale=(scale, NOT_NEGATIVE))
        return as_drawn(scale * op.sqrt(2 * self._exponential(shape, scale)), size)

    def weibull(self, a: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """Weibull draws of shape `a` and scale 1."""
        (a,), shape = read_parameters("weibull", size, device, a=(a, NOT_NEGATIVE))
        return as_drawn(op.where(a == 0, 0, self._exponential(shape, a) ** (1 / a)), size)

    def pareto(self, a: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """Draws of Pareto's second kind, which start at 0, with shape `a`."""
        (a,), shape = read_parameters("pareto", size, device, a=(a, POSITIVE))
        return as_drawn(op.expm1(self._exponential(shape, a) / a), size)

    def power(self, a: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """Draws from `[0, 1]` with a density in proportion to `x ** (a - 1)`."""
        (a,), shape = read_parameters("power", size, device, a=(a, POSITIVE))
        return as_drawn(self._uniform(shape, a) ** (1 / a), size)

    def poisson(self, lam: ArrayLike = 1.0, size: Any = None, *, device: Any = None) -> Array:
        """Poisson draws of mean `lam`, as int64."""
        (lam,), shape = read_parameters("poisson", size, device, lam=(lam, RATE))
        return as_drawn(self._draw_for_each("poisson", lam, None, shape).astype(int64), size)

    def geometric(self, p: ArrayLike, size: Any = None, *, device: Any = None) -> Array:
        """The number of trials up to and including the first success, each with the chance `p`."""
        (p,), shape = read_parameters("geometric", size, device, p=(p, CHANCE))
        trials = op.ceil(self._exponential(shape, p) / -op.log1p(-p))
        return as_drawn(op.clip(trials, 1, _BELOW_2_TO_63).astype(int64), size)

    binomial = _by_numpy("binomial")
    bytes = _by_numpy("bytes")
    hypergeometric = _by_numpy("hypergeometric")
    logseries = _by_numpy("logseries")
    multinomial = _by_numpy("multinomial")
    multivariate_hypergeometric = _by_numpy("multivariate_hypergeometric")
    multivariate_normal = _by_numpy("multivariate_normal")
    negative_binomial = _by_numpy("negative_binomial")
    noncentral_chisquare = _by_numpy("noncentral_chisquare")
    noncentral_f = _by_numpy("noncentral_f")
    permuted = _by_numpy("permuted")
    triangular = _by_numpy("triangular")
    vonmises = _by_numpy("vonmises")
    wald = _by_numpy("wald")
    zipf = _by_numpy("zipf")
