"""The functions of large_expressions.py, rewritten for numexpr.

NumPy does the reductions, since numexpr's use one thread. A float literal would promote float32 to
float64, so such constants are passed as float32 variables.
"""

import math

import numpy as np
from numexpr import evaluate

from_numpy = to_numpy = np.asarray


def port(_, name):
    return globals()[name]


def single(**constants):
    return {name: np.float32(value) for name, value in constants.items()}


def normal_cdf(x):
    t = evaluate("1 / (1 + 0.2316419 * abs(x))", {"x": x})
    series = (
        "t * (0.31938153 + t * (-0.356563782"
        " + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))"
    )
    tail = f"exp(-0.5 * x * x) / {math.sqrt(2 * math.pi)} * {series}"
    return evaluate(f"where(x > 0, 1, 0) + where(x > 0, -1, 1) * {tail}", {"x": x, "t": t})


def option_pricing(spot, strike, years, rate=0.02, volatility=0.3):
    names = {"spot": spot, "strike": strike, "years": years, "r": rate, "v": volatility}
    names["d1"] = evaluate(
        "(log(spot / strike) + (r + 0.5 * v**2) * years) / (v * sqrt(years))", names
    )
    names["n1"] = normal_cdf(names["d1"])
    names["n2"] = normal_cdf(evaluate("d1 - v * sqrt(years)", names))
    names["discounted"] = evaluate("strike * exp(-r * years)", names)
    names["call"] = evaluate("spot * n1 - discounted * n2", names)
    return names["call"], evaluate("call - spot + discounted", names)


def stencil(u):
    views = u[1:-1, 1:-1], u[2:, 1:-1], u[:-2, 1:-1], u[1:-1, 2:], u[1:-1, :-2]
    return (evaluate("0.2 * (c + s + n + e + w)", dict(zip("csnew", views, strict=True))),)


def layer_norm(x, gain, bias):
    names = {"x": x, "gain": gain, "bias": bias, "mean": x.mean(axis=-1, keepdims=True)}
    variance = evaluate("(x - mean) ** 2", names).mean(axis=-1, keepdims=True)
    names["deviation"] = np.sqrt(variance + 1e-5)
    return (evaluate("(x - mean) / deviation * gain + bias", names),)


def softmax(x):
    e = evaluate("exp(x - largest)", {"x": x, "largest": x.max(axis=-1, keepdims=True)})
    return (evaluate("e / total", {"e": e, "total": e.sum(axis=-1, keepdims=True)}, out=e),)


def gelu(x):
    names = {"x": x, **single(half=0.5, a=math.sqrt(2 / math.pi), b=0.044715)}
    return (evaluate("half * x * (1 + tanh(a * (x + b * x * x * x)))", names),)


def adam(weights, gradient, m, v, rate=0.001):
    names = {"w": weights, "g": gradient, "m": m, "v": v}
    names |= single(a=0.9, b=0.1, c=0.999, d=0.001, rate=rate, epsilon=1e-8)
    names["m"] = evaluate("a * m + b * g", names)
    names["v"] = evaluate("c * v + d * g**2", names)
    return evaluate("w - rate * m / (sqrt(v) + epsilon)", names), names["m"], names["v"]


def haversine(latitude, longitude, to_latitude=0.9, to_longitude=0.2):
    a = (
        f"sin((p - {to_latitude}) / 2) ** 2"
        f" + cos(p) * {math.cos(to_latitude)} * sin((q - {to_longitude}) / 2) ** 2"
    )
    return (evaluate(f"2 * 6371 * arcsin(sqrt({a}))", {"p": latitude, "q": longitude}),)


def huber_loss(predicted, observed):
    loss = "where(abs(p - o) < 1, 0.5 * (p - o) ** 2, abs(p - o) - 0.5)"
    return (evaluate(loss, {"p": predicted, "o": observed}).mean(),)
