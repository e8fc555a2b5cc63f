"""What `plait.np` does not implement runs NumPy's own code."""

import collections
import gc
import importlib
import pickle
import sys
import tracemalloc
import types
import weakref

import numpy
import pytest
from against_numpy import assert_same
from checks import raises
from support import GPU_SETTINGS, Gate, failing, in_thread, run_python, until_a_thread_waits

import plait
from plait import autograd, engine, np
from plait.np._fallback import names

WINDOWS = "np.lib.stride_tricks.sliding_window_view"

# Each runs on `x`, of shape (3, 4), and `v`, of shape (6,). All three values are then compared.
PROGRAMS = [
    "np.polyfit(v, v * v, 2, full=False)",
    "np.polyval(v, 2)",
    "np.polyval(v, v[1])",
    "np.polydiv(v + 1, [1, 2])",
    "np.bartlett(5)",
    "np.spacing(x.T)",
    "np.spacing(v, v) is v",
    "np.spacing(v, out=v) is v",
    "np.spacing(v[::-1], out=(v,), where=v > 2) is v",
    "np.spacing.at(v, [1, 1])",
    "np.spacing.nin",
    "np.emath.sqrt(x)",
    "np.polynomial.polynomial.polyval(x, [1, 2])",
    "np.lib.stride_tricks.as_strided(v, (2, 2), (24, 8))[1] = -1; 0",
    "np.lib.stride_tricks.as_strided(v[3:], (2,), (-16,))[:] = -1; 0",
    "np.rollaxis(x[::-1], 1)[0] = -1; 0",
    "np.real_if_close(x) is x",
    "np.require(x, requirements='W') is x",
    "np.nan_to_num(v, False, 0, 0, 0) is None",
    f"w = {WINDOWS}(v, 3); v += 1; w.sum(1), w @ v[:3], w.T @ w, w * 2, w.reshape(-1), np.sort(-w)",
    f"w = {WINDOWS}(x, (2, 2)); w.max((2, 3)), w.cumsum(1), w.argmax(0), w[[1, 0]], w.copy()",
    "np.apply_over_axes(np.sum, x, [0])",
    "np.apply_over_axes(lambda a, axis: a.__imul__(2), x, [0])",
    "np.vectorize(lambda a, b: np.maximum(a, b))(v, b=2)",
    "np.fromiter((each * 2 for each in v), float)",
    "np.frombuffer(v.tobytes())",
    "np.ma.masked_greater(v, 3).mean() + 0 == 1.5",
    "m = np.ma.array(v + 0, mask=v > 3); m[0] = np.ma.masked; m[1] = 7; m.tolist() == [None, 7, 2]",
    "np.iscomplexobj(x), np.iterable(v), np.iterable(v[0]), np.isfortran(x.T)",
    "[each.__imul__(2) for each in np.nditer(x.T, op_flags=['readwrite'])]; 0",
    "[b.__iadd__(a) for a, b in np.nditer([v[:4], x], [], [['readonly'], ['readwrite']])]; 0",
    "np.stack([v, v], out=(y := np.zeros((2, 6))), casting='no') is y, y",
    "np.ones_like(x, subok=False)",
    "np.array(['1.5', '2'], dtype=float)",
    "np.asarray([1, 2], like=v)",
    "np.unique(np.array(['b', 'a', 'b']), return_counts=True)[1]",
    "np.argsort(np.array(['b', 'a']))",
    "x.view(np.int64)[0] = 0; x.view(np.uint8).sum(), v[1].view(np.int64)",
    "x.view()[1] = 0; x.view(np.ndarray).base is not None",
    "x.T.tobytes(), x.T.tobytes('A'), v[1].tobytes(), x.byteswap().byteswap()",
    "v.byteswap(True) is v",
    "v.put([0, 1], [7, 8]), x.compress([True, False], 0), np.array([1, 0]).choose([v[:2], 9])",
    "v[::-1].partition(0), v.argpartition(0)[0]",
    "x.flat[5], x.T.flat[-2], x.T.flat[1:4], x.flat[[0, 7]], list(x.T.flat), x.flat > 3",
    "x.flat[::5] = 1; x.T.flat[1] = 9; x.T.flat[4:9] = [7, 8]; v.flat = v[:2]; 0",
    "x.flat[:2][:] = 3; 0",
    "f = x.T.flat; next(f); f.index, f.coords, len(f), f.copy(), np.array(x.flat), np.sum(x.flat)",
    "x.flags.c_contiguous, x.T.flags['F_CONTIGUOUS'], x[:, 1].flags['C'], x.T.flags.owndata",
    "x.T.base is x, x.base is None, x.data.tolist()[1][1], x.ctypes.data % 8",
    "a = v + 1; a.resize(2, 4); a[1, 3] += 1; a",
    "a = v + 1; b = a[::-1]; a.shape = (-1, 1); b.shape = 1, -1; a[0, 0] = 9; a + b",
    "np.ascontiguousarray(x) is x, np.ascontiguousarray(x.T), len(repr(x.T.flags))",
    "np.average(x.reshape(3, 2, 2), (1, 0), weights=v.reshape(2, 3))",
    "np.add.ntypes, np.add.types[0] == '??->?'",
    "np.ndarray((2, 3), np.int8).shape, np.ndarray(2).dtype",
    "np.ndarray((2,), float, v, 8)[:] = -1; 0",
]

NUMPYS_OWN = [
    "np.array(['a'])",
    "np.asarray([None, 1])",
    "np.zeros(3, dtype=object)",
    "np.zeros(2, [('i', 'i4'), ('f', 'f4')])",
    "np.full(2, 'a')",
    "np.array([2**70 + 1, 1])",
    "np.cumsum(np.array([2**60 + 1, 2], dtype=object))",
    "np.frompyfunc(lambda a: float(np.square(a)), 1, 1)(v)",
    "v.astype(str)",
    "np.where(v > 2, 'high', 'low')",
    "np.sort(np.array(['b', 'a']))",
    "np.concatenate([v, ['a']])",
    "np.repeat(['a', 'b'], 2)",
    "np.char.mod('%d', v)",
    "np.arange('2020-01', '2020-03', dtype='datetime64[M]')",
    "np.datetime64('2020-01-01') + np.arange(3)",
    "np.arange(3) * np.timedelta64(1, 'D')",
    "np.add(v, 1, out=numpy.zeros(6))",
    "np.rollaxis(numpy.ones((2, 3)), 1)",
    "np.frombuffer(bytearray(8))",
    "np.ndarray(0, 'U1')",
]


def run(program, module, **options):
    *statements, last = program.split("; ")
    x, v = numpy.arange(12.0).reshape(3, 4), numpy.arange(6.0)
    scope = {"x": module.array(x, **options), "v": module.array(v, **options)}
    scope |= {"np": module, "numpy": numpy}
    exec("\n".join(statements), scope)
    return eval(last, scope), scope["x"], scope["v"]


@pytest.mark.filterwarnings("ignore:Setting the shape on a NumPy array:DeprecationWarning")
@pytest.mark.parametrize("program", PROGRAMS)
def test_results_and_writes_are_numpys(program):
    assert_same(run(program, np), run(program, numpy), program)


ON_A_GPU = """
import numpy, plait, test_fallback as t
from plait import np
for program in t.PROGRAMS:
    if "ctypes" not in program and "nditer" not in program:
        t.assert_same(t.run(program, np, device=plait.gpu(0)), t.run(program, numpy), program)
x = np.ones(3, device=plait.gpu(0))
assert np.polyder(x).device == np.polyval(x, 1).device == x.device and not hasattr(x, "data")
assert np.array(["1"], float, device=x.device).device == x.device
assert numpy.ravel(np.arange(4, device=x.device).reshape(2, 2).T, "K").tolist() == [0, 1, 2, 3]
"""


def test_they_are_on_a_gpu_too():
    folder = __file__.rpartition("/")[0]
    code = f"import sys; sys.path.append({folder!r}){ON_A_GPU}"
    run_python("-c", code, **GPU_SETTINGS)


@pytest.mark.parametrize("program", NUMPYS_OWN)
def test_what_plait_cannot_hold_stays_numpys(program):
    found, expected = run(program, np)[0], run(program, numpy)[0]
    assert type(found) is numpy.ndarray
    numpy.testing.assert_array_equal(found, expected, strict=True)


def test_nearly_all_of_numpy_resolves():
    attributes = [name for name in dir(numpy.ndarray) if not name.startswith("_")]
    attributes = [n for n in attributes if hasattr(numpy.ones((1, 1)), n)]  # some only refuse
    names = [name for name in numpy.__all__ if name[0] != "_" or name.endswith("__")]
    assert [name for name in names if not hasattr(np, name)] == []
    assert {n for n in attributes if not hasattr(np.ones((1, 1)), n)} <= {"tostring"}
    assert "polyfit" in dir(np)
    with pytest.raises(AttributeError, match=r"'plait.np' has no attribute 'polyfitt'$"):
        np.polyfitt  # noqa: B018
    with pytest.raises(AttributeError, match=r"np\.float64"):
        np.float_  # noqa: B018


def test_submodules_can_be_imported_and_functions_pickled():
    from plait.np.lib.recfunctions import apply_along_fields
    from plait.np.typing import NDArray

    assert type(apply_along_fields(np.sum, np.zeros(2, "f8,f8"))) is np.ndarray
    assert NDArray is numpy.typing.NDArray
    assert importlib.import_module("plait.np.emath") is np.emath
    for function in np.polyfit, np.spacing.at, np.emath.sqrt, np.unique, np.array:
        assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("plait.np.lib.nothing")


def test_a_modules_own_names_come_first(monkeypatch):
    module = types.ModuleType("plait.np.polynomial.hermite")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    names.attach(module.__name__)
    assert type(module.hermder([1, 2])) is np.ndarray
    module.hermder = len
    assert module.hermder is len


@pytest.mark.parametrize("holds", ["reads", "writes"])
def test_a_write_that_is_not_queued_waits_for_earlier_tasks(holds):
    x = np.ones(6)[::2]
    with Gate(**{holds: [x]}) as gate:
        before = x + 0
        call = in_thread(x.put, 0, 5)
        until_a_thread_waits()
        assert not call.done()
        gate.open()
    call.result()
    assert (before.tolist(), x.tolist()) == ([1, 1, 1], [5, 1, 1])


def test_a_read_does_not_wait_for_other_readers_nor_a_refusal_for_anything():
    x, mask = np.ones(3), np.ones(3, bool)
    with Gate(reads=[x], writes=[mask]):
        assert np.polyder(x).tolist() == [2, 1]
        assert not np.iscomplexobj(mask)
        with raises(TypeError, "np.subtract"):
            mask - mask


def test_errors_come_at_the_call_and_leave_the_arrays_usable():
    with raises(IndexError, "index 9"):
        np.polyder(failing())
    x = np.ones(3)
    with pytest.raises(IndexError, match="out of bounds"):
        x.put(7, 0)
    with pytest.raises(ValueError, match="read-only"):
        np.broadcast_to(x, (2, 3)).put(0, 5)
    with raises(ValueError, "windows overlap"):
        np.lib.stride_tricks.sliding_window_view(x, 2)[:] = 0
    with pytest.raises(ValueError, match="outside the storage"):
        np.lib.stride_tricks.as_strided(x, (9,), (8,))
    with pytest.raises(ValueError, match="read-only"):
        x.view("S8")[0] = b"a"
    with raises(ValueError, "shares its memory"):
        x[:2].resize(5)
    with pytest.raises(AttributeError, match="needs a copy"):
        np.ones((2, 3)).T.shape = 6
    with pytest.raises(ValueError, match="reshape"):
        np.ones(6).shape = 4
    with raises(TypeError, "subclass"):
        x.view(type("Mine", (np.ndarray,), {}))
    with raises(IndexError, "index 3"):
        x.flat[3]
    with pytest.raises(AttributeError, match="cannot be set"):
        x.flags.c_contiguous = False
    with pytest.warns(UserWarning, match="no read-only arrays"):
        x.flags.writeable = False
    with pytest.warns(UserWarning, match="no read-only arrays"):
        x.setflags(write=False)
    assert x.tolist() == [1, 1, 1]


def test_a_refusal_that_is_remembered_holds_only_for_the_same_call():
    x, mask = np.ones(2), np.ones(2, bool)
    for _ in range(2):
        assert type(np.add(x, x, dtype="g")) is numpy.ndarray
        assert type(np.add(x, x, dtype="f")) is np.ndarray
        with raises(TypeError, "np.subtract"):
            mask - mask
        assert (x - mask).tolist() == [0, 0]


def test_a_refused_call_keeps_no_array_alive():
    gc.disable()
    try:
        x = np.ones(2)
        alive = weakref.ref(x)
        x.astype(str), np.where(x, "a", "b"), np.array(x, object), np.polyder(x)
        del x
        assert alive() is None
    finally:
        gc.enable()


def test_no_host_data_is_copied():
    x = np.ones(1 << 17)
    x.wait_to_read()
    pooled = engine.stats()["bytes_in_use"]
    tracemalloc.start()
    try:
        result = np.spacing(x)
        np.spacing(result, out=result)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes <= peak < 1.5 * x.nbytes
    assert engine.stats()["bytes_in_use"] <= pooled
    assert_same(result + 0, numpy.spacing(numpy.spacing(numpy.ones(x.size))))


def test_a_result_shares_no_memory_with_an_array_that_numpy_keeps():
    kept = numpy.zeros(1 << 13)
    result = np.apply_over_axes(lambda a, axis: kept, numpy.ones(1), 0)
    x = np.ones(2)
    masked, objects = np.ma.array(x), np.array([x, x[:1]], dtype=object)
    kept += 1
    x += 1
    assert not result.any()
    assert masked.tolist() == [1, 1]
    assert objects[0] is x


def test_gradients_are_refused_and_writes_are_noticed():
    x, w = np.ones(2), np.ones(2)
    x.attach_grad()
    with autograd.record():
        for call in np.polyder, np.vectorize(abs), lambda x: np.ones(2).put(0, x[0]):
            with raises(RuntimeError, "no gradient"):
                call(x)
        np.testing.assert_array_equal(x, w)
        kept, overwritten = (x.view() * x.flat[0]).sum(), x * w
    kept.backward()
    assert x.grad.tolist() == [3, 1]
    w.put(0, 2)
    with raises(RuntimeError, "has written"):
        overwritten.backward()


def test_numpys_own_spelling_gives_its_arrays_but_loses_no_write():
    x = np.zeros((2, 2))
    assert type(numpy.polyder(x[0])) is numpy.ndarray
    numpy.rollaxis(x, 1)[0] = 1
    assert x.tolist() == [[1, 0], [1, 0]]
    assert numpy.ravel(np.arange(4).reshape(2, 2).T, "K").tolist() == [0, 1, 2, 3]
    assert numpy.concatenate(collections.UserList([x[0], x[1]]), casting="no").shape == (4,)


def test_the_profiler_lists_what_fell_back():
    x = np.ones(3)
    with plait.profile() as profile:
        np.polyder(x + 1), numpy.polyder(x), x.astype(str), np.vectorize(abs)(x)
    calls = {name: times.calls for name, times in profile.summary().fallbacks.items()}
    assert calls == {"numpy.polyder": 2, "numpy.ndarray.astype": 1, "numpy.vectorize": 1}
    assert "NumPy fallback" in repr(profile)


def test_errstate_governs_numpys_code_and_says_what_it_cannot_do():
    with np.errstate(divide="ignore"):
        assert np.emath.log(np.zeros(1)) == -np.inf
    with pytest.warns(UserWarning, match="operators ignore 'raise'"):
        raising = np.errstate(divide="raise")
    with raising, pytest.raises(FloatingPointError):
        np.emath.log(np.zeros(1))


def test_testing_compares_plaits_arrays():
    x = np.arange(3.0)
    np.testing.assert_equal({"a": [x, x[1]]}, {"a": [numpy.arange(3.0), 1]})
    np.testing.assert_raises(IndexError, lambda: x[3])
    with pytest.raises(AssertionError, match="Mismatched elements: 2 / 3"):
        np.testing.assert_allclose(x, 2 * x)
