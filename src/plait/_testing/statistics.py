"""Tests of random samplers. A `generator` takes a count, and returns that many draws."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

Sampler = Callable[[int], Any]


def mean_check(generator: Sampler, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the mean is within three standard errors of `mu`."""
    mean = np.asarray(generator(nsamples), float).mean()
    return bool(abs(mean - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Sampler, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance is within three standard errors of that of normal draws."""
    variance = np.asarray(generator(nsamples), float).var(ddof=1)
    return bool(abs(variance - sigma**2) < 3 * sigma**2 * math.sqrt(2 / (nsamples - 1)))


def gen_buckets_probs_with_ppf(
    ppf: Callable[[float], float], nbuckets: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Equally likely intervals and their probabilities, from a quantile function."""
    edges = [ppf(at / nbuckets) for at in range(nbuckets + 1)]
    return list(pairwise(edges)), [1 / nbuckets] * nbuckets


def _chi_square_tail(statistic: float, degrees: int) -> float:
    """The upper incomplete gamma function, which is a finite sum at whole and half orders."""
    if not 0 < (x := statistic / 2) < math.inf:
        return float(x == 0)
    orders = np.arange(degrees % 2 / 2, degrees / 2).tolist()
    terms = (math.exp(order * math.log(x) - x - math.lgamma(order + 1)) for order in orders)
    return degrees % 2 * math.erfc(math.sqrt(x)) + sum(terms)


def chi_square_check(
    generator: Sampler, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, Any, Any]:
    """The p-value, and the counts found and expected. A bucket is a value or an interval."""
    draws = np.asarray(generator(nsamples))
    found = np.array([
        np.sum((each[0] <= draws) & (draws < each[1]) if np.ndim(each) else draws == each)
        for each in buckets
    ])  # fmt: skip
    expected = nsamples * np.asarray(probs, float)
    statistic = np.sum(np.square(found - expected) / np.maximum(expected, 1e-100))
    return _chi_square_tail(float(statistic), len(buckets) - 1), found, expected


def verify_generator(
    generator: Sampler,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """The p-values of `nrepeat` checks. It fails unless `success_rate` of them exceed `alpha`."""
    values = [chi_square_check(generator, buckets, probs, nsamples)[0] for _ in range(nrepeat)]
    if sum(value > alpha for value in values) < nrepeat * success_rate:
        raise AssertionError(f"the draws do not have those probabilities: p-values are {values}")
    return values
