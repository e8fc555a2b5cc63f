"""What the activations and softmax must give, on every back end, worked out in long double."""

import numpy as np

VALUE_ULPS, GRADIENT_ULPS = 4, 8

# The textbook forms, which long double has the range and the digits for.
EXACT = {
    "relu": (lambda x: np.maximum(x, 0), lambda x: np.maximum(np.sign(x), 0)),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 1 / (2 * np.cosh(x / 2)) ** 2),
    "tanh": (np.tanh, lambda x: 1 / np.cosh(x) ** 2),
    "softrelu": (lambda x: np.logaddexp(x, 0), lambda x: 1 / (1 + np.exp(-x))),
    "softsign": (lambda x: np.sign(x) / (1 + 1 / abs(x)), lambda x: 1 / (1 + abs(x)) ** 2),
}

LIMITS = np.array([-np.inf, np.inf, np.nan, 0])
AT_LIMITS = {
    "relu": ([0, np.inf, np.nan, 0], [0, 1, np.nan, 0]),
    "sigmoid": ([0, 1, np.nan, 0.5], [0, 0, np.nan, 0.25]),
    "tanh": ([-1, 1, np.nan, 0], [0, 0, np.nan, 1]),
    "softrelu": ([0, np.inf, np.nan, np.log(2)], [0, 1, np.nan, 0.5]),
    "softsign": ([-1, 1, np.nan, 0], [0, 0, np.nan, 1]),
}


def inputs(rng, dtype, count):
    """Evenly from -100 to 100, densely where the functions bend, and of every magnitude."""
    limits = np.finfo(dtype)
    exponents = rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, count)
    anywhere = 2.0**exponents * rng.choice([-1, 1], count)
    tails = rng.uniform(-1.3, 1.3, count) * np.log(2) * limits.maxexp
    parts = np.linspace(-100, 100, count), rng.normal(0, 2, count), anywhere, tails
    return np.concatenate([*parts, [limits.min, limits.max]]).astype(dtype)


def exactly(function, *arrays):
    with np.errstate(all="ignore"):
        return function(*(array.astype(np.longdouble) for array in arrays))


def assert_within_ulps(found, exact, ulps, of=None):
    """The units are the last places of `of`, or else of the exact values. Subnormals count too."""
    assert found.shape == exact.shape
    limits = np.finfo(found.dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(found.dtype)
        is_finite = np.isfinite(rounded)
        np.testing.assert_array_equal(found[~is_finite], rounded[~is_finite])
        _, exponent = np.frexp(np.maximum(abs(exact if of is None else of), limits.smallest_normal))
        errors = np.ldexp(abs(found - exact), limits.nmant + 1 - exponent)[is_finite]
    assert errors.max(initial=0) <= ulps, f"{errors.max()} at {exact[is_finite][errors.argmax()]}"


def check_activation(name, value_and_gradient, rng, dtype, count):
    """`value_and_gradient(data, head)` is what is tested."""
    value, slope = EXACT[name]
    data = inputs(rng, dtype, count)
    # A large head makes a normal gradient of a slope that is subnormal.
    bits = rng.integers(np.finfo(dtype).nmant, size=data.shape) * (abs(data) <= 100)
    head = np.ldexp(rng.uniform(-1, 1, data.shape), bits).astype(dtype)
    found, gradient = value_and_gradient(data, head)
    assert found.dtype == gradient.dtype == dtype
    assert_within_ulps(found, exactly(value, data), VALUE_ULPS)
    assert_within_ulps(gradient, exactly(lambda x, g: slope(x) * g, data, head), GRADIENT_ULPS)

    at_limits = value_and_gradient(LIMITS.astype(dtype), np.ones(LIMITS.shape, dtype))
    for found, expected in zip(at_limits, AT_LIMITS[name], strict=True):
        assert_within_ulps(found, np.array(expected), 1 if name == "softrelu" else 0)


def logits(rng, shape, dtype):
    """Eighths, whose differences are exact. So all of the error is the kernel's."""
    return (rng.integers(-80, 80, shape) / 8 + rng.integers(-100, 100)).astype(dtype)


def awkward_rows(length, dtype):
    """(rows, length, 1): masked by -inf in part and in whole, and with NaN, inf and extremes."""
    rows = np.zeros((7, length, 1), dtype)
    rows[0, : length // 2] = rows[1, :-1] = rows[2] = -np.inf
    rows[3, -1], rows[4, 0] = np.nan, np.inf
    rows[5], rows[6, 0] = np.finfo(dtype).min, np.finfo(dtype).max
    return rows


def check_softmax(name, value_and_gradient, data, rng, scale=1, lengths=None):
    """`value_and_gradient(data, head)` works along axis 1 of (outer, length, inner)."""
    head = rng.normal(size=data.shape).astype(data.dtype)
    counts = np.ones(data.shape, bool)
    if lengths is not None:
        counts = np.arange(data.shape[1])[:, None] < lengths[:, None]
        data, head = (np.where(counts, each, np.nan) for each in (data, head))
    found, gradient = value_and_gradient(data, head)
    assert found.dtype == gradient.dtype == data.dtype
    assert not found[~counts].any()
    assert not gradient[~counts].any()

    def total(values):
        return np.where(counts, values, 0).sum(1, keepdims=True)

    with np.errstate(all="ignore"):
        scaled = np.where(counts, data.astype(np.longdouble) * scale, -np.inf)
        shifted = scaled - scaled.max(1, keepdims=True)
        logs = shifted - np.log(total(np.exp(shifted)))
        # The gradient is a function of the result as it was rounded. Its terms cancel.
        result, head = found.astype(np.longdouble), head.astype(np.longdouble) * scale
        if name == "softmax":
            exact = size = np.exp(shifted) / total(np.exp(shifted))
            slope = result * (head - total(head * result))
            terms = result * (abs(head) + total(abs(head * result)))
        else:
            exact, size = logs, np.maximum(-logs, 1)
            slope = head - np.exp(result) * total(head)
            terms = abs(head) + np.exp(result) * total(abs(head))
    assert_within_ulps(found[counts], exact[counts], 2 * VALUE_ULPS, size[counts])
    assert_within_ulps(gradient[counts], slope[counts], GRADIENT_ULPS, terms[counts])
