"""Calls beside NumPy's, over dtypes, `dtype=`, `out=`, scalars, and empty and strided arrays.

Plait may refuse a call, but a result must be NumPy's. For a longer search, which lists what
differs, run `PYTHONPATH=tests python tests/np/test_sweep.py ROUNDS`.
"""

import re
import sys
import warnings

import numpy
import pytest
from checks import DTYPES

from plait import np

# `a` and `b` are operands of one shape, or numbers. `x` is an array, `v` a vector, `m` a matrix.
# `d` is a dtype, `k` an axis, `n` a small integer and `r` any number. `OUT` is an array of any
# dtype, in the shape of the result.
FAMILIES = {
    """
    negative positive conjugate absolute fabs sign square reciprocal floor ceil trunc rint exp2 sqrt
    cbrt exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh
    arccosh arctanh degrees radians invert logical_not isnan isinf isfinite signbit
    """: "(a); (a, dtype=d); (a, out=OUT)",
    """
    add subtract multiply divide floor_divide remainder fmod power maximum minimum hypot arctan2
    logaddexp copysign nextafter bitwise_and bitwise_or bitwise_xor left_shift right_shift equal
    not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
    """: "(a, b); (a, b, dtype=d); (a, b, out=OUT)",
    "sum nansum prod nanprod mean var std cumsum cumprod": (
        "(a); (x, k); (x, k, d); (x, k, out=OUT); (x, k, d, OUT)"
    ),
    "sum nansum prod max min": "(x, k, initial=r); (x, initial=n, keepdims=True)",
    "max min any all argmax argmin ptp": "(a); (x, k, keepdims=True); (x, k, OUT)",
    "var std": "(x, k, ddof=n)",
    "count_nonzero nanmean median average sort squeeze flip expand_dims unique": "(a); (x, k)",
    "average": "(a, weights=b); (v, 0, abs(v) + 1)",
    """
    real imag nan_to_num round copy ravel transpose atleast_1d atleast_2d atleast_3d zeros_like
    nonzero flatnonzero argwhere asarray array ascontiguousarray shape ndim size tril diag trace
    unique_counts unique_inverse diff result_type
    """: "(a)",
    "asarray array ascontiguousarray ones_like": "(a, d)",
    """
    divmod isclose allclose array_equal dot matmul inner outer vdot vecdot append result_type
    full_like broadcast_arrays meshgrid
    """: "(a, b)",
    "dot matmul outer": "(m, v, out=OUT)",
    "matmul": "(m, v, dtype=d)",
    "concatenate stack hstack vstack": "([a, b]); ([a, b], dtype=d)",
    "concatenate stack": "([x, x], k, OUT)",
    "dstack column_stack array": "([a, b])",
    "round": "(a, n); (x, n, OUT)",
    "clip": "(a, b, r); (a, r, None); (x, None, b); (x, n, r, OUT); (x, r, a)",
    "where": "(x, a, b); (a, r, n)",
    "isclose": "(a, b, r, 0); (a, b, equal_nan=True)",
    "full": "(2, r); (2, r, d); (x.shape, x, d)",
    "full_like": "(x, r); (x, r, d)",
    "arange": "(r); (n, r); (n, 9, r); (r, 9, 0.3); (r, 9, 0.7, d); (n, 9, 2, d); (r, n, -1.5)",
    "linspace": "(a, b, 4); (r, 9, n); (r, 9, 7, dtype=d); (n, r, 3, False, True)",
    "logspace": "(0, r, 3); (0, 2, 3, base=r); (0, r, 3, dtype=d)",
    "eye tri": "(3, n); (2, 3, n, d)",
    "diff": "(x, n); (x, prepend=r); (x, append=x)",
    "roll repeat tile take tril triu diag diagonal trace tensordot array_split": "(x, n); (m, n)",
    "take": "(x, [n, 0], k); (x, [n], mode='clip'); (x, [n], mode='wrap'); (v, [1], out=OUT)",
    "trace": "(m, dtype=d); (m[:, :, None], out=OUT)",
    "searchsorted": "(np.sort(v), a); (np.sort(v), r, 'right')",
    "argsort": "(x, k, stable=True)",
    "nan_to_num": "(x, nan=r, posinf=n)",
}

STATEMENTS = [
    *(f"x {symbol}= a; x" for symbol in "+ - * / // % ** & >>".split()),  # noqa: SIM905
    *(f"x {symbol} r, r {symbol} x" for symbol in "+ - * / // % ** == <".split()),  # noqa: SIM905
    "x[...] = a; x",
    "v[1] = r; v",
    "v[[0, 2]] = r; v",
    "v[v > 0] = r; v",
    "v[:2] = [r, n]; v",
    "x.fill(r); x",
    "x.astype(d)",
    "x == None, x != 'text', r in x",
    "bytes(x)",
    "int(v[0]), float(v[1]), bool(v[2]), round(v[0])",
    "str(x), repr(x), f'{v[0]}'",
]

CALLS = [
    f"np.{name}{arguments}"
    for names, forms in FAMILIES.items()
    for name in names.split()
    for arguments in forms.split("; ")
] + STATEMENTS

SHAPES = [(), (1,), (3,), (3,), (0,), (3, 3), (3, 3), (2, 3), (0, 3), (2, 1, 3)]


def random_values(rng):
    def pick(options):
        return options[rng.integers(len(options))]

    def array(shape):
        """Quarters, whose sums are exact. Some are not finite."""
        dtype = numpy.dtype(pick(DTYPES))
        values = rng.integers(0 if dtype.kind in "bu" else -6, 2 if dtype.kind == "b" else 7, shape)
        if dtype.kind == "f":
            special = rng.choice([numpy.nan, numpy.inf, -numpy.inf], shape)
            values = numpy.where(rng.random(shape) < pick([0, 0, 0.2]), special, values / 4)
        return numpy.array(values, dtype)

    def number():
        return pick([True, 0, 2, -3, 200, 0.5, -1.25, 2.0, 0.1, numpy.int8(3), numpy.float32(1.5)])

    def operand():
        return pick([number, lambda: array(())[()], *[lambda: array(shape)] * 4])()

    shape = pick(SHAPES)
    return {
        "a": operand(),
        "b": operand(),
        "x": array(shape),
        "v": array(3),
        "m": array((2, 3)),
        "d": pick(DTYPES),
        "k": pick([None, 0, -1]),
        "n": pick([-1, 0, 1, 2]),
        "r": number(),
        "OUT": pick(DTYPES),
    }


def strided(module, value):
    """Arrays of odd size are views that run backwards, with gaps."""
    if not isinstance(value, numpy.ndarray):
        return value
    if value.ndim == 0 or value.size % 2 == 0:
        return module.array(value)
    return module.array(value[::-1].repeat(2, 0))[::-2]


def evaluate(module, call, values):
    *statements, last = call.split("; ")
    names = {"np": module, **{name: strided(module, each) for name, each in values.items()}}
    exec("\n".join(statements), names)
    results = eval(last, names)
    results = results if isinstance(results, tuple | list) else [results]
    return [numpy.asarray(each) for each in results]


def is_documented(call, values):
    """The differences that docs/numpy.md lists, and what NumPy leaves to chance."""
    if call.startswith(("np.real", "np.imag")):  # NumPy asks Python's bool, which gives an int
        return values["a"] is True
    if call in ("np.dot(a, b)", "np.inner(a, b)"):  # BLAS skips a factor of 0, and so loses NaN
        return any(numpy.size(each) == 1 and not each for each in values.values())
    if call.startswith("x ** r"):
        return values["x"].dtype == bool and values["r"] == 2
    if "(a, b, dtype=d)" in call and type(values["a"]) is type(values["b"]) is int:
        return not 0 <= values["a"] < 128
    if call.startswith("np.reciprocal"):
        return not numpy.all(values["a"])
    given = [numpy.asarray(v) for name, v in values.items() if name not in ("d", "k", "OUT")]
    kind = numpy.dtype(values.get("d", float)).kind
    if kind != "f" and call.startswith(("np.mean", "np.var", "np.std")):
        return True
    if kind in "iu" and call.startswith("np.logspace") and values["r"] > 2:
        return True  # floats beyond the range of the dtype saturate
    lowest = 0 if kind == "u" else -128
    floats = [each for each in given if each.dtype.kind == "f"]
    return kind in "iu" and not all(((x >= lowest) & (x < 128)).all() for x in floats)


def outcome(module, call, values):
    """The results, or else the error, and the text of the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            results = evaluate(module, call, values)
        except (TypeError, ValueError, IndexError, ArithmeticError) as error:
            results = error
    return results, " ".join(str(each.message) for each in caught)


def difference(call, values):
    """What Plait does in silence that NumPy does not, or None."""
    if is_documented(call, values):
        return None
    if "OUT" in values:
        plain, _ = outcome(numpy, call, values | {"OUT": None})
        if isinstance(plain, Exception):
            return None
        values = values | {"OUT": numpy.zeros(plain[0].shape, values["OUT"])}
    expected, numpys_warnings = outcome(numpy, call, values)
    found, our_warnings = outcome(np, call, values)
    if isinstance(found, Exception) or our_warnings or "in cast" in numpys_warnings:
        return None
    if isinstance(expected, Exception):
        # Plait takes some dtypes for which NumPy has no loop, and an average of nothing is NaN.
        is_allowed = isinstance(expected, TypeError) or "acceptable" in str(expected)
        return None if is_allowed or "average" in call else f"NumPy refuses: {expected}"
    if len(found) != len(expected) or not all(
        agree(*x, values) for x in zip(found, expected, strict=True)
    ):
        return f"{found}, where NumPy gives {expected}"
    return None


def agree(found, expected, values):
    if (found.shape, found.dtype.name) != (expected.shape, expected.dtype.name):
        return False
    if expected.dtype.kind != "f":
        return numpy.array_equal(found, expected)
    # A result is as exact as the narrowest float that it may have gone through.
    dtypes = [expected.dtype, values.get("d", float)]
    dtypes += [each.dtype for each in values.values() if hasattr(each, "dtype")]
    error = 8 * max(float(numpy.finfo(numpy.promote_types(x, "float16")).eps) for x in dtypes)
    return numpy.allclose(found.astype(float), expected.astype(float), error, error, True)


def search(rng, rounds):
    for call in CALLS:
        names = re.findall(r"\w+", call)
        for _ in range(rounds):
            values = {name: each for name, each in random_values(rng).items() if name in names}
            if found := difference(call, values):
                yield " ".join(f"{call} with {values}: {found}".split())


@pytest.mark.skipif(
    numpy.lib.NumpyVersion(numpy.__version__) < "2.3.0", reason="older ones differ in details"
)
def test_no_result_differs_in_silence():
    """The seed is fixed, since a new one is a search for new differences, and may find one."""
    assert [*search(numpy.random.default_rng(0), 4)] == [], "with the seed 0"


def test_the_search_compares_most_calls_and_notices_a_difference(rng, monkeypatch):
    outcomes = [outcome(np, call, random_values(rng) | {"OUT": None})[0] for call in CALLS]
    assert sum(isinstance(each, list) for each in outcomes) > len(CALLS) / 2
    monkeypatch.setattr(np, "floor", np.ceil)
    assert "where NumPy gives" in difference("np.floor(a)", {"a": numpy.array([0.5])})


if __name__ == "__main__":
    for line in search(numpy.random.default_rng(), int(sys.argv[1])):
        print(line)
