"""`mxnet.np` has MXNet's meaning, and `plait.np` keeps NumPy's."""

import json
import pickle
import threading

import numpy
import pytest
from checks import raises
from support import ROOT, run_python
from upper.recurrent_cases import NUMPY, RECORDING

import plait as mx
from plait import autograd
from plait._upper import numpy as np
from plait._upper import numpy_extension as npx


def test_results_are_mxnets_under_plait_run(tmp_path):
    (script := tmp_path / "job.py").write_text(f"""if True:
        import json, sys, plait.np, mxnet.numpy.random, mxnet as mx
        from mxnet.numpy.linalg import norm
        sys.path.append({str(ROOT / "tests/upper")!r})
        from recurrent_cases import NUMPY, run_numpy, text_of
        assert mx.np is mx.numpy is not plait.np and mx.npx is mx.numpy_extension
        assert plait.np.array([1]).dtype == "int64" and plait.np.zeros(1).dtype == "float64"
        mx.npx.set_np()
        net = mx.gluon.nn.Dense(2)
        net.initialize()
        assert type(net(mx.np.ones((1, 3)))) is type(net.weight.grad()) is mx.np.ndarray
        print(json.dumps([{{case: run_numpy(mx, case) for case in NUMPY}}, text_of(mx)]))
    """)
    found, text = json.loads(run_python("-m", "plait", "run", script).stdout)
    recorded = json.loads(RECORDING.read_text())
    assert list(recorded["numpy"]) == NUMPY
    assert {case: x for case, x in found.items() if x != recorded["numpy"][case]} == {}
    assert text == recorded["text"]


def test_gradients_flow_and_variables_are_updated_in_place():
    x = variable = np.arange(4)
    x.attach_grad()
    for _ in range(2):
        with autograd.record():
            loss = x.mean() + (2 * x)[np.array([1, 1])].sum() + npx.relu(x - 9).sum()
        loss.backward()
        x -= x.grad
    assert x is variable
    assert (type(x.grad), x.grad.tolist()) == (np.ndarray, [0.25, 4.25, 0.25, 0.25])
    assert x.tolist() == [-0.5, -7.5, 1.5, 2.5]


def test_writes_keep_fractions_and_reach_the_array():
    x = np.array([[1, 2], [3, 4]])
    x[0][0] = 0.5
    x[np.array([1]), np.array([0])] = 7
    assert np.add(x, 1, out=x) is x
    assert x.tolist() == [[1.5, 3], [8, 5]]
    assert np.random.uniform(2, 2, out=x) is x
    assert x.tolist() == [[2, 2], [2, 2]]


def test_plaits_own_arrays_still_refuse_float_indices():
    with raises(IndexError, "floats"):
        mx.np.arange(3)[np.array([1])]


def test_files_and_pickles_keep_the_class_and_the_dtype(tmp_path):
    x = np.array([0.1], "float64")
    npx.save(tmp_path / "x", [x])
    np.save(tmp_path / "x.npy", x)
    for y in (
        *npx.load(tmp_path / "x"),
        np.load(tmp_path / "x.npy"),
        pickle.loads(pickle.dumps(x)),
    ):
        assert (type(y), y.tolist()) == (np.ndarray, [0.1])
    assert type(numpy.sum(x)) is np.ndarray


def switches():
    return mx.is_np_shape(), mx.is_np_array()


def test_a_block_sets_a_switch_for_its_own_thread():
    seen = []
    with mx.np_shape(), mx.util.np_array():
        thread = threading.Thread(target=lambda: seen.append(switches()))
        thread.start()
        thread.join()
        with mx.np_array(False):
            seen.append(switches())
        seen.append(switches())
        with raises(ValueError, "reset_np"):
            mx.set_np_shape(False)
    assert [*seen, switches()] == [(False, False), (True, False), (True, True), (False, False)]
    assert (mx.set_np_shape(True), mx.set_np_shape(False)) == (False, True)


def test_the_decorators_cover_functions_methods_and_properties():
    @mx.use_np
    class Net:
        def __init__(self):
            self.at_first = switches()

        now = property(lambda self: switches())
        static = staticmethod(switches)

    assert Net().at_first == Net().now == Net.static() == (True, True)
    assert (mx.use_np_shape(switches)(), switches()) == ((True, False), (False, False))


@pytest.mark.parametrize(
    "call",
    [
        lambda: mx.nd.sparse,
        lambda: mx.nd.cast_storage,
        lambda: mx.nd.ones(2).tostype("csr"),
        lambda: mx.nd.zeros(2, stype="row_sparse"),
        lambda: mx.nd.ones(2).attach_grad(stype="row_sparse"),
    ],
)
def test_sparse_storage_is_explained(call):
    with pytest.raises((AttributeError, ValueError), match="Every array is dense"):
        call()
