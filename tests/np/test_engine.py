"""`plait.np` is a face on the same dispatcher, engine and autograd as `nd`."""

import copy
import inspect
import itertools
import pickle

import numpy
import pytest
from against_numpy import assert_same, check
from checks import raises
from support import Gate, python_calls_when_warm, run_python

from plait import autograd, engine, nd, np, npx
from plait.engine._trace import Trace


def test_common_calls_run_no_bytecode_on_a_warm_cache():
    a, b = np.ones((4, 4)), np.ones(4, "int8")

    def calls():
        a[0] = 2
        return a + b, a * 2.5, 1 - a, a.sum(axis=0), a[1:, ::2], a.T @ a, np.exp(b) > 0, a[0, 1]

    assert python_calls_when_warm(calls) == ["calls"]


def test_promotion_takes_no_task_of_its_own():
    a, b = np.ones(4, "float32"), np.ones(4, "int64")
    trace = Trace()
    trace.start()
    a += b
    trace.stop()
    assert [task.name for task in trace.tasks()] == ["np.add"]


def test_only_shapes_that_depend_on_values_wait():
    x = np.full((2, 3), 2.0)
    with Gate(writes=[x]) as gate:
        x[x > 1] = 3
        x[[0], x.argmax(1)[:1]] = np.std(x) + np.median(x)
        results = [np.allclose(x, 3), np.array([x[0], x[1]]), np.clip(x, 0, 1), numpy.sum(x)]
        results += [np.random.choice(x[0], 2, p=x[1] / 9), np.linspace(x[0, 0], 5, 3)]
        assert not gate.future.done()
    assert results[0]


def test_the_two_classes_share_memory_and_keep_their_meanings():
    old = nd.array([[1, 2], [3, 4]], dtype="int32")
    new = old.as_np_ndarray()
    new[0, 0] = 5
    assert (old / 2).tolist() == [[2, 1], [1, 2]]
    assert (new / 2).tolist() == [[2.5, 1], [1.5, 2]]
    assert (old.sum().shape, new.sum().shape) == ((1,), ())
    turned = new.T.as_nd_ndarray()
    turned[1] = 0
    assert (type(turned), old.tolist()) == (nd.NDArray, [[5, 0], [3, 0]])
    assert (type(new + old), type(old + new), type(np.asarray(old))) == (
        np.ndarray,
        nd.NDArray,
        np.ndarray,
    )
    assert nd.array(new).dtype == numpy.int32


def gradient(function, *values):
    arrays = [np.array(value) for value in values]
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        result = function(*arrays)
    result.backward()
    assert all(type(array.grad) is np.ndarray for array in arrays)
    return [array.grad.asnumpy() for array in arrays]


@pytest.mark.parametrize(
    "expression",
    [
        "np.maximum(x, 0.3) ** x.T[0, :, None] + abs(x) % 0.7",
        "x[1:, ::-2].T.reshape(-1) * x[0, 0]",
        "x[x > 0.5].prod() + x[[1, 1], [0, 2]] + x.max(0)[1]",
        "np.std(x, 1, ddof=1) @ np.tril(x) + np.median(x)",
        "np.where(x[0] > 0.5, np.outer(x[0], x[1]), 2) + np.diag(x[1])",
        "np.array([x[0], np.roll(x[1], 1)]).clip(0.3, 0.8) * np.unique(x)[1]",
        "np.tensordot(np.broadcast_to(x, (2, 2, 3)), x) + np.diff(np.hstack(x)).cumprod()[:2]",
        "npx.softmax(x)[0] * nd.linalg.gemm2(x, x, True).as_np_ndarray()[0]",
    ],
)
def test_gradients_match_finite_differences(expression, rng):
    def function(x):
        return np.sin(eval(expression, {**globals(), "x": x})).sum()

    x = rng.permutation([0.15, 0.25, 0.4, 0.6, 0.75, 0.9]).reshape(2, 3)
    step = 1e-6 * rng.uniform(-1, 1, x.shape)
    change = float(function(np.array(x + step)) - function(np.array(x - step))) / 2
    assert (gradient(function, x)[0] * step).sum() == pytest.approx(change, rel=1e-5, abs=1e-12)


def test_a_gradient_has_its_variables_dtype():
    a, b = gradient(lambda a, b: a * b * np.arange(2), numpy.float32([1, 2]), [3.0, 4.0])
    assert_same(np.array(a), numpy.float32([0, 4]))
    assert_same(np.array(b), numpy.float64([0, 2]))


def test_the_gradient_of_cumprod_steps_around_zeros():
    assert gradient(np.cumprod, [2.0, 0, 3, 0, 5])[0].tolist() == [1, 8, 0, 0, 0]


def test_second_order_head_gradients_and_functions_of_your_own():
    class Halve(autograd.Function):
        def forward(self, x):
            return x / 2

        def backward(self, head):
            assert type(head) is np.ndarray
            return head / 2

    x = np.array([1.0, -2.0])
    x.attach_grad()
    with autograd.record():
        (slope,) = autograd.grad(abs(x) ** 3, x, np.array([1.0, 2.0]), create_graph=True)
        result = Halve()(slope)
    result.backward()
    assert (type(slope), slope.tolist(), x.grad.tolist()) == (np.ndarray, [3, -24], [3, 12])


def test_a_write_through_a_view_is_noticed_by_the_backward_pass():
    x = np.ones((2, 2))
    x.attach_grad()
    with autograd.record():
        y = x * x
    x.T[0] = 5
    with raises(RuntimeError, "np.multiply", "has written"):
        y.backward()


def test_files_pickles_and_copies(tmp_path):
    x = np.arange(6).reshape(2, 3).T
    nd.save(tmp_path / "x", {"x": x, "sum": x.sum()})
    assert type(nd.load(tmp_path / "x")["x"]) is nd.NDArray
    assert_same(npx.load(tmp_path / "x")["sum"], numpy.array(15))
    for duplicate in (
        pickle.loads(pickle.dumps(x)),
        copy.deepcopy(x),
        npx.load(tmp_path / "x")["x"],
    ):
        assert type(duplicate) is np.ndarray
        duplicate += 1
        assert_same(duplicate, x.asnumpy() + 1)
    assert pickle.loads(pickle.dumps(np.add)) is np.add


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("np.ones(2, device='tpu')", "device must be a Context"),
        ("np.ones(2).sum(wher=True)", "unknown keyword 'wher'"),
        ("np.ones(2, bool) - True", "np.subtract: it is not defined for bool and bool"),
        ("np.stack(each for each in np.eye(2))", "list of arrays"),
    ],
)
def test_what_plait_lacks_is_refused_by_name(expression, words):
    with raises(TypeError, words):
        eval(expression)


def test_a_list_that_holds_itself_is_refused():
    items = [np.ones(2)]
    items.append(items)
    with raises(ValueError, "at most 32 axes"):
        np.array(items)


def test_asarray_copies_only_when_it_must():
    x = np.ones(2)
    assert np.asarray(x) is np.asarray(x, float, copy=False) is x
    np.array(x)[0] = np.asarray(x, copy=True)[1] = 5
    assert x.tolist() == [1, 1]
    for source, dtype in [(x, int), (numpy.ones(2), None)]:
        with raises(ValueError, "copy=False"):
            np.asarray(source, dtype, copy=False)


def test_every_function_has_a_signature_and_a_docstring():
    functions = [getattr(np, name) for name in np.__all__] + [
        getattr(np.random, n) for n in np.random.__all__
    ]
    for function in functions:
        if getattr(function, "__module__", "").startswith("plait"):
            assert function.__doc__, function
            is_function = callable(function) and not inspect.isclass(function)
            assert not is_function or "name" not in inspect.signature(function).parameters
    assert str(inspect.signature(np.add)) == (
        "(x1, x2, /, out=None, *, dtype=None, where=True, casting='same_kind', order='K')"
    )


def test_mxnets_spellings_work_and_np_is_imported_only_on_use():
    code = """if True:
        import sys, plait.compat
        assert not [name for name in sys.modules if name.startswith(("plait.np", "plait.np.rules"))]
        plait.compat.install()
        import mxnet as mx, mxnet.numpy.random
        from mxnet import np, npx
        npx.set_np()
        assert npx.is_np_array() and mx.numpy is np is not plait.np and mx.numpy_extension is npx
        npx.reset_np()
        print(repr(npx.relu(np.array([-1.0, 2.0]))), npx.is_np_array())
    """
    assert run_python("-c", code).stdout == "array([0., 2.]) False\n"


@pytest.mark.parametrize("wanted", [(), (True,), (False, True), (False, False, True), (True,) * 3])
def test_unique_gives_the_same_while_recording(wanted):
    values = numpy.array([3.0, 1, 3, 2])
    assert check("np.unique(x, *wanted)", x=values, wanted=wanted)
    with autograd.record():
        assert check("np.unique(x, *wanted)", x=values, wanted=wanted)


def test_any_byte_but_zero_is_true_to_a_reduction():
    flags = np.zeros((2, 2), bool)
    engine.push(lambda view: view.view("uint8").put([0, 1, 2], [2, 4, 128]), writes=[flags])
    assert flags.all(1).asnumpy().view("uint8").tolist() == [1, 0]
    assert flags.any(1).asnumpy().view("uint8").tolist() == [1, 1]


def test_a_transposed_view_is_reduced_along_the_right_axes():
    values = numpy.arange(120).reshape(2, 3, 4, 5)
    for order in itertools.permutations(range(4)):
        for axes in [0, 2, (0, 3), (1, 2), None]:
            assert check("x.transpose(order)[::-1].sum(axes)", x=values, order=order, axes=axes)
            assert check("x.transpose(order).max(axes)", x=values, order=order, axes=axes)
