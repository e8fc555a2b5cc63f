"""Runs one expression on NumPy and on `plait.np`, and compares. Strategies make its arrays."""

import warnings

import hypothesis
import numpy
import pytest
from checks import DTYPES
from conftest import SEED
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from plait import PlaitError, np

REFUSALS = (TypeError, ValueError, IndexError, OverflowError)


def given(*strategies, examples=15):
    settings = hypothesis.settings(
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda test: hypothesis.seed(SEED)(settings(hypothesis.given(*strategies)(test)))


def shapes(min_dims=0, max_dims=3, min_side=0):
    return hnp.array_shapes(min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=4)


@st.composite
def arrays(draw, shape=None, dtypes=DTYPES, awkward=True):
    """Small quarters, whose sums are exact, and if `awkward` some values that are not finite."""
    dtype = numpy.dtype(draw(st.sampled_from(dtypes)))
    shape = shape if isinstance(shape, tuple) else draw(shapes() if shape is None else shape)
    rng = numpy.random.default_rng(draw(st.integers(0, 2**32)))
    values = rng.integers(0 if dtype.kind in "bu" else -6, 2 if dtype.kind == "b" else 7, shape)
    if dtype.kind == "f":
        special = rng.choice([numpy.nan, numpy.inf, -numpy.inf], shape)
        values = numpy.where(rng.random(shape) < 0.1 * awkward, special, values / 4)
    return numpy.array(values, dtype)


def ours(value):
    """Every other array of two axes or more is a view with its axes reversed."""
    if not isinstance(value, numpy.ndarray):
        return value
    return np.array(value.T.copy()).T if value.ndim > 1 and value.size % 2 else np.array(value)


def assert_same(found, expected, where=""):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected), where
        for each in zip(found, expected, strict=True):
            assert_same(*each, where)
        return
    if not isinstance(found, np.ndarray):
        assert not isinstance(expected, numpy.ndarray), where
        assert found == expected, where
        return
    expected = numpy.asarray(expected)
    dtype = expected.dtype.name
    assert (found.shape, found.dtype.name) == (expected.shape, dtype), where
    # A few roundings, relative to the result or to terms of about 1 that cancel in it.
    error = 8 * float(numpy.finfo(dtype).eps) if expected.dtype.kind in "fc" else 0
    if error:
        numpy.testing.assert_allclose(found.asnumpy(), expected, error, error, err_msg=where)
    else:
        numpy.testing.assert_array_equal(found.asnumpy(), expected, where)


def assert_same_kind(found, expected, where=""):
    """Each result is a scalar just if NumPy's is."""
    if isinstance(expected, tuple | list):
        for each in zip(found, expected, strict=True):
            assert_same_kind(*each, where)
    else:
        assert np.isscalar(found) == numpy.isscalar(expected), where


def check(expression, **values):
    """The results must agree, or both must refuse. Returns whether there was a result."""
    where, mine = f"{expression} with {values}", {k: ours(v) for k, v in values.items()}
    theirs = {k: v.copy() if isinstance(v, numpy.ndarray) else v for k, v in values.items()}

    def run(module, names):
        *statements, last = expression.split("; ")
        names = {"np": module, **names}
        exec("\n".join(statements), names)
        return eval(last, names)

    try:
        with warnings.catch_warnings(action="ignore"):
            expected = run(numpy, theirs)
    except REFUSALS as error:
        with pytest.raises(tuple(kind for kind in REFUSALS if isinstance(error, kind))) as caught:  # noqa: PT012
            run(np, mine)
            pytest.fail(f"NumPy refuses {where}: {error}")
        assert isinstance(caught.value, PlaitError), where
        return False
    found = run(np, mine)
    assert_same(found, expected, where)
    assert_same_kind(found, expected, where)
    return True


def check_line(line, **values):
    """As `check`. A line starts with "!" just if it is refused.

    One that ends in "# NumPy 2.1" needs that version to compare with.
    """
    since = line.partition("# NumPy ")[2]
    if since and numpy.lib.NumpyVersion(numpy.__version__) < f"{since}.0":
        pytest.skip(f"NumPy has had this meaning only since {since}")
    assert check(line.removeprefix("! "), **values) != line.startswith("! "), line
