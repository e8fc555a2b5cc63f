"""Large expressions in NumPy's spelling. NumPy, `plait.np` and `jax.jit` all run this source."""

import math

import numpy as np


def normal_cdf(x):
    """The polynomial approximation of Zelen and Severo, since NumPy has no `erf`."""
    t = 1 / (1 + 0.2316419 * np.abs(x))
    series = t * (
        0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    )
    tail = np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi) * series
    return np.where(x > 0, 1 - tail, tail)


def option_pricing(spot, strike, years, rate=0.02, volatility=0.3):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


def stencil(u):
    return 0.2 * (u[1:-1, 1:-1] + u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def layer_norm(x, gain, bias):
    mean = x.mean(axis=-1, keepdims=True)
    variance = ((x - mean) ** 2).mean(axis=-1, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * gain + bias


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def adam(weights, gradient, m, v, rate=0.001):
    m = 0.9 * m + 0.1 * gradient
    v = 0.999 * v + 0.001 * gradient**2
    return weights - rate * m / (np.sqrt(v) + 1e-8), m, v


def haversine(latitude, longitude, to_latitude=0.9, to_longitude=0.2):
    a = (
        np.sin((latitude - to_latitude) / 2) ** 2
        + np.cos(latitude) * math.cos(to_latitude) * np.sin((longitude - to_longitude) / 2) ** 2
    )
    return 2 * 6371 * np.arcsin(np.sqrt(a))


def huber_loss(predicted, observed):
    error = np.abs(predicted - observed)
    return np.mean(np.where(error < 1, 0.5 * error**2, error - 0.5))
