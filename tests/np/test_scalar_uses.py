"""Code that was written for NumPy's scalars, given Plait's."""

import datetime
import decimal
import json
import sqlite3
import time

import numpy
import pytest
from checks import DTYPES, raises
from support import Gate, run_python

from plait import np

CLASSES = [bool, int, float, complex, numpy.generic, numpy.number, numpy.integer, numpy.floating]
CLASSES += [numpy.signedinteger, numpy.complexfloating, numpy.bool, numpy.float32, numpy.int64]


@pytest.mark.parametrize("dtype", [*DTYPES, "complex64", "complex128"])
def test_isinstance_answers_as_for_numpys_scalar_and_does_not_wait(dtype):
    x, theirs = np.ones(2, dtype), numpy.ones(2, dtype)[0]
    with Gate(writes=[x]) as gate:
        ours = x[0]
        assert [isinstance(ours, c) for c in CLASSES] == [isinstance(theirs, c) for c in CLASSES]
        assert numpy.isscalar(ours)
        assert not gate.future.done()
    assert "backward" in dir(ours)


def test_a_single_draw_is_a_python_float_to_isinstance():
    assert [c for c in CLASSES if isinstance(np.random.rand(), c)] == [float]


USES = """
Fraction(s), Fraction(k, 3), Fraction(1, 2) + s == 1.75, Fraction(5, 4) == s, s.hex()
random.Random(s).random(), struct.pack("dq?", s, k, s > 1), array.array("d", [s])
float(statistics.mean(x)), float(statistics.variance(x)), statistics.fmean([s, 1.0])
json.dumps([s, k, s > 1], default=lambda each: each.item(), indent=1)
json.dumps([s, k, s > 1], default=lambda each: each.item())
csv.writer(text := io.StringIO()).writerow([s, k, s > 1]), text.getvalue()
kind(s), kind(k), pandas.isna(s * np.nan), pandas.Series([1, None]).fillna(s).tolist()
"""

SETUP = """
import array, csv, functools, io, json, pandas, random, statistics, struct
from fractions import Fraction
x, k = np.array([0.5, 1.25, 2.0]), np.arange(3)[2]
s = x[1]
kind = functools.singledispatch(lambda value: "other")
kind.register(float, lambda value: "float")
"""


@pytest.mark.parametrize("use", USES.strip().splitlines())
def test_a_use_gives_what_it_does_with_numpy(use):
    def result(module):
        exec(SETUP, names := {"np": module})
        return eval(use, names)

    assert result(np) == result(numpy)


def test_sqlite_stores_the_values():
    x, database = np.array([1.5, 2]), sqlite3.connect(":memory:")
    row = database.execute("select ?, ?, ?", (x[0], x.argmax(), x[0] < 2)).fetchone()
    database.close()
    assert repr(row) == "(1.5, 1, 1)"


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (json.dumps, "FloatScalar is not JSON serializable"),
        (lambda s: json.dumps(s, indent=1), "FloatScalar is not JSON serializable"),
        (decimal.Decimal, "FloatScalar"),
        (datetime.timedelta, "FloatScalar"),
    ],
)
def test_c_code_that_needs_a_real_float_refuses(use, message):
    with pytest.raises(TypeError, match=message):
        use(np.zeros(1)[0])


def test_a_float_that_is_taken_for_an_integer_names_the_remedy():
    with raises(TypeError, "pass float(s)"):
        time.sleep(np.zeros(1)[0])


TRIAL = """
import numpy as np
import json, sys
import pandas as pd

x, k = np.array([0.5, 1.25, np.nan]), np.arange(3)[1]
s = x[1]
print(json.dumps({"loss": s, "same": np.allclose(s, s)}), json.dumps([s, k], default=str))
json.dump([s, x], sys.stdout, indent=1, default=lambda each: each.tolist())
frame = pd.DataFrame([{"a": value, "k": k, "big": value > 1} for value in x])
print(frame.dtypes, frame.isna(), frame.describe(), pd.Series([s, s]), frame.a.map(np.sin))
print(frame.iloc[k], frame.loc[k, "a"], frame.iat[k, 0], frame.a[k], frame.head(k))
print(frame.columns[k], frame.index[k], frame.a.rolling(k).sum())
print(frame.a.reindex([0, 9], fill_value=s), frame[["a"]].shift(k, fill_value=s))
"""


def test_in_a_trial_json_and_pandas_take_scalars(tmp_path):
    (script := tmp_path / "script.py").write_text(TRIAL)
    trial = run_python("-m", "plait", "run", "--numpy", script)
    assert trial.stdout == run_python(script).stdout != ""
