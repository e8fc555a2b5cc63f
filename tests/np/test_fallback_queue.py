"""The fallbacks that do not wait for their arguments. They give what those that wait give."""

import numpy
import pytest
from checks import raises
from support import Gate, failing, in_thread, run_python, until_a_thread_waits

import plait
from plait import autograd, engine, np
from plait.np._fallback import queuing

# `s` is a scalar, and `h` is an array of NumPy's.
QUEUED = """
    np.gcd(i, 4); np.lcm(i[:, None], i); np.frexp(a); np.modf(v[::-2]); np.spacing(s)
    np.fmax(f, 0.5); np.fmax(f, numpy.float64(0.5)); np.fmax(f, s); np.heaviside(a, h)
    np.gcd(i8, 4); np.gcd(i8, numpy.int64(4)); np.fmin(v, [1, 2.5, 3]); np.ldexp(a, i)
    np.float_power(v, 2, dtype=complex); np.fmax(v[:0], 1); np.fmax(a[:1], v[:, None, None])
    np.fmax(a, 2, out=a); np.fmax(v, 0, v); np.fmax(v, 9, out=(a,), where=a > 4); np.i0(v)
    np.fmax(v[1:], 0, out=v[:-1]); numpy.fmax(v, 2, out=f)
    np.fmax.reduce(a, 1); np.fmax.reduce(v); np.gcd.accumulate(i); np.gcd.outer(i, i)
    np.fmax.at(v, i, 5.0); np.put(a, i, v); np.put(v, [0, 2], [7, 8]); a.put(1, s)
    np.putmask(a, a > 4, 0); np.put_along_axis(a, i[:, None], -1, 1); v.partition(1)
    np.choose(i, a, out=v); np.partition(a, 1); v.argpartition(1); np.sinc(s); np.unwrap(a * 9)
    np.vander(v, 4); np.isposinf(v); np.packbits(a > 4); np.ediff1d(a); np.diagflat(v, 1)
"""
HAS_MATVEC = hasattr(numpy, "matvec")  # from NumPy 2.2
if HAS_MATVEC:
    QUEUED += "np.matvec(a, v); np.vecmat(v, a[None]); np.matvec(a, v, out=v)\n"
if numpy.lib.NumpyVersion(numpy.__version__) < "2.5.0":  # there it warns, and so must wait
    QUEUED += "np.fix(a)"
WAITING = """
    np.fmax(a.T, 0); np.fmax(v, 0, out=a[:, 0]); np.fmax(v, 0, out=h); np.fmax(a, 0, order="F")
    np.vander(v, i[0]); np.put(v, i, v[::-1]); np.trim_zeros(v); numpy.gcd(i, 4)
    np.spacing(v, dtype="g"); np.compress(v > 0, v, out=f[:2])
"""


def listed(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split("; ")]


def arguments():
    a = np.arange(9.0).reshape(3, 3) + 0.25
    v, i = np.array([2.5, -1, 4]), np.array([2, 0, 1])
    arrays = {"a": a, "v": v, "f": v.astype("f"), "i": i, "i8": i.astype("b")}
    engine.waitall()
    return arrays


def evaluate(expression, arrays, h):
    """The scalar is computed from an array, so it is ready only if that is."""
    return eval(expression, {"np": np, "numpy": numpy, "s": arrays["v"].sum(), "h": h, **arrays})


def described(result, arrays):
    if isinstance(result, tuple):
        return [described(each, arrays) for each in result]
    if result is None:
        return None
    names = [name for name, array in arrays.items() if array is result]
    return type(result), names, result.dtype, result.strides, result.shape, result.tolist()


def when_ready(expression):
    arrays = arguments()
    with engine.sync():
        result = evaluate(expression, arrays, numpy.ones(3))
    return described((result, *arrays.values()), arrays)


@pytest.mark.parametrize("expression", listed(QUEUED))
def test_it_does_not_wait(expression):
    arrays, host = arguments(), numpy.ones(3)
    with Gate(writes=arrays.values()):
        result = evaluate(expression, arrays, host)
        host[:] = 7
    assert described((result, *arrays.values()), arrays) == when_ready(expression)


@pytest.mark.parametrize("expression", listed(WAITING))
def test_it_waits(expression):
    arrays = arguments()
    with Gate(writes=arrays.values()):
        call = in_thread(evaluate, expression, arrays, numpy.ones(3))
        until_a_thread_waits()
    assert described((call.result(), *arrays.values()), arrays) == when_ready(expression)


def test_a_queued_write_follows_earlier_readers():
    x = np.ones(3)
    with Gate(reads=[x]), Gate(writes=[zero := np.zeros(3)]):
        before = x + zero
        x.put(0, 5)
    assert (before.tolist(), x.tolist()) == ([1, 1, 1], [5, 1, 1])


def test_a_large_input_is_queued_but_a_large_target_is_not_copied():
    x = np.ones(queuing.MAX_BYTES // 8 + 1)
    with Gate(writes=[x]):
        doubled = np.ldexp(x, 1)
        call = in_thread(x.put, 0, 5)
        until_a_thread_waits()
    call.result()
    assert (doubled.sum(), x[0]) == (2 * x.size, 5)


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("np.fmax(a, v[:2])", ValueError),
        ("np.fmax(a, v, out=v)", ValueError),
        ("np.fmax(a[:1], v, out=v)", ValueError),
        *[("np.matvec(v, v)", ValueError)] * HAS_MATVEC,
        ("np.gcd(v, v)", TypeError),
        ("np.fmax(v, v, out=i)", TypeError),
        ("np.gcd(i8, 300)", OverflowError),
        ("np.put(v, [3], 0)", IndexError),
    ],
)
def test_errors_of_shapes_and_dtypes_come_at_the_call(expression, error):
    arrays = arguments()
    with Gate(writes=arrays.values()):
        call = in_thread(evaluate, expression, arrays, None)
        until_a_thread_waits()
    with pytest.raises(error):
        call.result()


def test_a_bad_value_fails_late_and_leaves_the_target_intact():
    x, places = np.ones(3), np.array([0, 7])
    with Gate(writes=[places]):
        np.put(x, places, 5)
    with raises(IndexError, "np.put", "index 7"):
        x.tolist()
    assert x.tolist() == [1, 1, 1]


def test_the_result_of_a_failed_argument_is_never_readable():
    x = np.ones(1)
    with Gate(writes=[x]):
        result = np.spacing(x + failing().as_np_ndarray())
    for _ in range(2):
        with raises(IndexError, "index 9"):
            result.tolist()


def test_errstate_that_raises_makes_it_wait():
    x = np.full(1, -1.0)

    def root():
        with numpy.errstate(invalid="raise"):
            return np.float_power(x, 0.5)

    with Gate(writes=[x]):
        quiet, call = np.float_power(x, 0.5), in_thread(root)
        until_a_thread_waits()
    assert np.isnan(quiet)
    with pytest.raises(FloatingPointError):
        call.result()


def test_gradients_are_refused_and_the_profiler_lists_it():
    x = np.ones(2)
    x.attach_grad()
    with plait.profile() as profile, Gate(writes=[x]):
        np.spacing(x)
        with autograd.record(), raises(RuntimeError, "no gradient"):
            np.spacing(x)
    assert profile.summary().fallbacks["numpy.spacing"].calls == 2


def test_a_forked_child_can_read_the_result(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import os
from plait import np
a = np.ones((600, 600))
result = np.fmax(a @ a @ a, 0)
if not (child := os.fork()):
    os._exit(bool(result[0, 0] != 600**2))
print(os.waitpid(child, 0)[1])
""")
    assert run_python(script).stdout.split() == ["0"]
