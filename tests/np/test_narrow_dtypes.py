"""A result that fits its dtype is not lost in a narrow intermediate value."""

import numpy
import pytest

from plait import autograd, np

COUNT = 3000  # more than float16 can count to, or sum ones to

STATISTICS = """
np.sum(x)
np.nansum(x)
np.mean(x)
np.nanmean(x)
np.median(x)
np.var(x)
np.var(x, ddof=1)
np.std(x)
np.std(x.reshape(-1, 2), 0, correction=1)
np.average(x, weights=np.ones_like(x))
np.average(x, 0, np.full_like(x, 100))
np.average(x, weights=abs(x / 2).astype(x.dtype))
np.cumsum(x)[-1]
np.cumulative_sum(x)[-1]
np.trace(np.broadcast_to(x[:100], (100, 100)))
""".strip().splitlines()
if not hasattr(numpy, "cumulative_sum"):  # before NumPy 2.1
    STATISTICS.remove("np.cumulative_sum(x)[-1]")


def datasets(dtype):
    """Values whose sums, squares or products leave the range of the dtype."""
    if dtype.kind != "f":
        limits = numpy.iinfo(dtype)
        yield numpy.full(COUNT, limits.max)
        yield numpy.resize([limits.min, limits.max], COUNT)
        return
    limits = numpy.finfo(dtype)
    large, small = 4 * float(limits.max) ** 0.5, float(limits.smallest_subnormal) ** 0.5 / 4
    for value in (1, large, small, *[float(limits.max)] * (dtype == "float16")):
        if dtype == "float16":  # as in NumPy, the mean of wider floats is rounded to their dtype
            yield numpy.full(COUNT, value)
        yield numpy.resize([0, value], COUNT)
        yield numpy.r_[value, numpy.zeros(COUNT - 1)]


def assert_rounds_from(found, exact, where):
    """To a few roundings, wherever the exact result is within the range of the dtype."""
    if found.dtype.kind != "f":
        assert found.tolist() == exact.tolist(), where
    elif numpy.abs(exact).max() <= float((limits := numpy.finfo(found.dtype)).max):
        relative = float(limits.eps) * (2 if found.dtype == "float16" else COUNT)
        absolute = float(limits.smallest_subnormal)
        numpy.testing.assert_allclose(found.tolist(), exact, relative, absolute, err_msg=where)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint8", "int16", "int32"])
@pytest.mark.parametrize("expression", STATISTICS)
def test_a_statistic(expression, dtype):
    for values in datasets(numpy.dtype(dtype)):
        x = values.astype(dtype)
        wide = x.astype("float64" if x.dtype.kind == "f" else "int64")
        exact = eval(expression, {"np": numpy, "x": wide})
        found = eval(expression, {"np": np, "x": np.array(x)})
        assert_rounds_from(found, exact, f"{expression} of {x}")


@pytest.mark.parametrize("name", ["dot", "vdot", "inner", "vecdot", "matmul"])
def test_products_that_overflow_and_then_cancel(name):
    a, b = np.array([300, 300, 1], "float16"), np.array([300, -300, 5], "float16")
    assert getattr(np, name)(a, b).item() == 5


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std"])
def test_a_wider_out_is_not_rounded_on_the_way(name):
    x, out = numpy.array([60000, 30016, 3], "float16"), np.zeros(())
    getattr(np, name)(np.array(x), out=out)
    assert out.item() == pytest.approx(getattr(numpy, name)(x.astype(float)), rel=1e-14)


def test_linspace_over_the_whole_range():
    found = np.linspace(np.float16(-60000), np.float16(60000), COUNT)
    assert found.dtype == "float16"
    assert_rounds_from(found, numpy.linspace(-60000, 60000, COUNT), "linspace")


@pytest.mark.parametrize(
    ("values", "gradient"), [([0, 600], [-0.5, 0.5]), ([0, 2e-4], [-0.5, 0.5]), ([7, 7], [0, 0])]
)
def test_the_gradient_of_std(values, gradient):
    x = np.array(values, "float16")
    x.attach_grad()
    with autograd.record():
        spread = np.std(x)
    spread.backward()
    assert x.grad.tolist() == gradient
