"""Where the operators, the composed functions and the fallback meet each other and Python."""

import datetime
import pickle
import statistics

import numpy
import pandas as pd
import pytest
import xarray as xr
from against_numpy import check_line
from checks import raises

from plait import autograd, np

FOREIGN = """
np.linalg.inv(matrix) * matrix
np.kron(matrix, x)
np.vstack([matrix, matrix])
np.asanyarray(matrix)
x.dot(matrix)
np.fft.fft(masked)
np.linalg.norm(masked)
np.iscomplex(masked)
np.add.accumulate(masked)
np.add(masked, 1, casting="unsafe")
np.repeat(series, 2)
np.maximum.accumulate(series)
np.nanmax(series)
np.percentile(series, 50)
np.sqrt(series, x)
np.add(series, 1, out=x, where=x > 1)
x * frame
x.__iadd__(series)
x.__iadd__(labelled)
x * datetime.timedelta(1) + datetime.datetime(2000, 1, 1)
datetime.timedelta(1) * x[1]
"""


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("expression", FOREIGN.strip().splitlines())
def test_an_operand_of_another_class_decides_the_result(expression):
    def run(module):
        names = {
            "np": module,
            "datetime": datetime,
            "x": module.array([1.0, 2.0]),
            "matrix": numpy.matrix([[1.0, 2.0], [3.0, 4.0]]),
            "masked": numpy.ma.array([4.0, 9.0], mask=[True, False]),
            "series": pd.Series([4.0, 9.0], index=["a", "b"]),
            "frame": pd.DataFrame(numpy.eye(2)),
            "labelled": xr.DataArray([4.0, 9.0]),
        }
        result = eval(expression, names)
        return type(result).__name__, repr(result), names["x"].tolist()

    assert run(np) == run(numpy)


@pytest.mark.parametrize("expression", ["frame * s", "s * frame", "frame > s", "s == frame"])
def test_a_frame_never_holds_our_array(expression):
    frame = pd.DataFrame(numpy.eye(2))
    found, expected = (eval(expression, {"frame": frame, "s": m.ones(1)[0]}) for m in (np, numpy))
    assert type(found.values) is numpy.ndarray
    assert repr(found) == repr(expected)


def test_a_series_is_converted_for_a_gradient():
    x = np.ones(2)
    x.attach_grad()
    with autograd.record():
        loss = (x * pd.Series([2.0, 3.0])).sum() + np.convolve(x, pd.Series([1.0])).sum()
    loss.backward()
    assert x.grad.tolist() == [3, 4]


LINES = """
np.interp([-1, 0.5, 9], [0, 1, 2], v * 1j, 2j, 3 + 1j)
np.var(v, dtype=complex, where=v > 0), np.std(v * 1j, dtype=complex, where=v > 0)
np.roots([1, 0, 1]), np.emath.sqrt(-v), np.sort_complex(v), np.vander(v * 1j), (v * 1j).max()
np.fft.fft(v).view(float), m.astype(float).view(complex), np.insert(np.arange(5000) * 1j, 0, 1)
z = m * 1j; np.fliplr(z)[0] = 7; z.view(float)[1, 0] = 5; np.put(z, 3, 2j); z
x = m * 1.0; x.view(complex)[0] = 5 + 6j; x
np.random.RandomState(0).permutation(v * 1j)
np.linalg.matrix_power(m.astype(object), 70)[0, 1] % 1000
m.item(3), m.item(-1), m.item(1, 0), m.item((0, 1)), m.T.item(1), v[:1].item(), v[0].item()
! m.item(4)
! m.item(0, 0, 0)
! m.item(0.5)
! np.linalg.inv(m.astype(object))
"""


@pytest.mark.parametrize("line", LINES.strip().splitlines())
def test_as_in_numpy(line):
    check_line(line, v=numpy.arange(3.0), m=numpy.array([[1, 2], [3, 4]]))


def test_the_functions_of_submodules_are_pickled_by_name():
    for function in np.linalg.inv, np.fft.fft:
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", ["mean", "median", "variance", "stdev", "fmean"])
def test_statistics_takes_scalars(name, rng):
    host, function = rng.normal(size=6), getattr(statistics, name)
    assert function(np.array(host)) == function(host)


def test_the_class_of_a_scalar_makes_scalars():
    for scalar in np.arange(3)[2], np.ones(1)[0], np.ones(1, bool)[0], np.ones(1, complex)[0]:
        made = type(scalar)(scalar.item())
        assert (type(made), made.dtype, made) == (type(scalar), scalar.dtype, scalar)


@pytest.mark.parametrize("legacy", [True, False])
def test_a_saved_random_state_repeats_the_draws(legacy):
    def draws():
        return [*np.random.rand(2).tolist(), *np.random.binomial(99, 0.5, 4).tolist()]

    np.random.seed(1)
    state, first = pickle.dumps(np.random.get_state(legacy)), draws()
    np.random.get_state()
    assert draws() != first
    np.random.set_state(pickle.loads(state))
    assert draws() == first
    with raises(ValueError, "get_state", "RandomState"):
        np.random.set_state(numpy.random.RandomState(0).get_state(legacy))
