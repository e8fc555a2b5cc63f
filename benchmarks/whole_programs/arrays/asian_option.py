"""Prices an option on the average of a stock, by simulating its paths."""

import numpy as np

SIZE, TEST_SIZE = 40_000, 4000
TOLERANCE = 0.05  # The libraries draw different random numbers.


def inputs(rng, paths):
    return (paths,)


def main(paths, steps=64, spot=100.0, strike=80.0, rate=0.03, volatility=0.2, years=1.0):
    rng = np.random.default_rng(1)
    dt = years / steps
    shocks = rng.standard_normal((paths, steps))
    returns = (rate - 0.5 * volatility**2) * dt + volatility * np.sqrt(dt) * shocks
    prices = spot * np.exp(np.cumsum(returns, axis=1))
    payoff = np.exp(-rate * years) * np.maximum(prices.mean(axis=1) - strike, 0)
    return payoff.mean(), payoff.std() / np.sqrt(paths)
