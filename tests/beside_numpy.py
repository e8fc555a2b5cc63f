"""Evaluates an expression of linear algebra with NumPy and with `plait.np`, and compares."""

import numpy
import pytest

import plait
from plait import np

COMPLEX = ("complex64", "complex128")


def random_array(rng, shape, dtype="float64"):
    """Integers are small, so that their products fit."""
    kind = numpy.dtype(dtype).kind
    if kind in "biu":
        return rng.integers(0, 2 if kind == "b" else 5, shape).astype(dtype)
    real, imaginary = rng.normal(size=(2, *shape))
    return numpy.asarray(real + 1j * imaginary if kind == "c" else real).astype(dtype)


def evaluate(expression, module, values):
    arrays = {name: module.array(value) for name, value in values.items()}
    names = {**vars(module.linalg), "np": module, "inf": numpy.inf, **arrays}
    if module is numpy:  # older versions give a complex matrix a complex condition number
        names["cond"] = lambda *args: numpy.linalg.cond(*args).real
    return eval(expression, names)


def assert_same(found, expected, where, epsilons=200):
    """Compares classes, fields, dtypes and shapes, and values relative to the largest."""
    if isinstance(expected, tuple):
        assert isinstance(found, tuple), where
        assert type(found).__name__ == type(expected).__name__, where
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None), where
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, where, epsilons)
        return
    assert isinstance(found, np.ndarray), where
    assert np.isscalar(found) == numpy.isscalar(expected), where
    assert found.device == plait.current_context(), where
    expected = numpy.asarray(expected)
    allowed = 0
    if expected.dtype.kind in "fc":
        largest = float(abs(expected[numpy.isfinite(expected)]).max(initial=1))
        allowed = min(epsilons * float(numpy.finfo(expected.dtype).eps), 0.01) * largest
    numpy.testing.assert_allclose(found.asnumpy(), expected, 0, allowed, err_msg=where, strict=True)


def check_expression(expression, **values):
    """If NumPy refuses it, Plait must raise its own error of the same class, before any reading."""
    where = f"{expression} for { {name: (v.shape, v.dtype.name) for name, v in values.items()} }"
    try:
        with numpy.errstate(all="ignore"):
            expected = evaluate(expression, numpy, values)
    except (ValueError, TypeError) as error:
        kinds = (numpy.linalg.LinAlgError, ValueError, TypeError)
        with pytest.raises(next(kind for kind in kinds if isinstance(error, kind))) as caught:
            pytest.fail(f"{where} gave {evaluate(expression, np, values)}, not {error!r}")
        assert isinstance(caught.value, plait.PlaitError), where
    else:
        assert_same(evaluate(expression, np, values), expected, where)
