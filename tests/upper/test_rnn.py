"""gluon.rnn against a recording of MXNet, or against itself where MXNet has no answer."""

import json

import numpy as np
import pytest
from checks import raises
from gpus import simulated_gpus
from plait.gluon import rnn
from support import run_python
from upper.recurrent_cases import CELLS, EXAMPLE, LAYERS, RECORDING, build, flat, run_block

import plait as mx
from plait import autograd, gluon, nd

RECORDED = json.loads(RECORDING.read_text())


def assert_same(found, expected):
    for a, b in zip(flat(found), flat(expected), strict=True):
        np.testing.assert_allclose(a.asnumpy(), b.asnumpy(), rtol=1e-5, atol=1e-6)


def ready(block, **options):
    block.initialize(mx.init.Uniform(1), **options)
    return block


@pytest.fixture
def x(rng):
    return nd.array(rng.uniform(-1, 1, (2, 3, 2)))


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("case", LAYERS + CELLS)
def test_names_values_and_gradients_are_mxnets(case, hybridize):
    found, expected = run_block(mx, case, hybridize), dict(RECORDED[case])
    np.testing.assert_allclose(found.pop("values"), expected.pop("values"), rtol=1e-4, atol=1e-5)
    assert found == expected


def test_the_language_model_prints_what_it_prints_on_mxnet():
    assert run_python("-m", "plait", "run", EXAMPLE).stdout == RECORDED["example"]


class Whole(gluon.HybridBlock):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def hybrid_forward(self, F, x, lengths):
        if hasattr(self.inner, "unroll"):
            return self.inner.unroll(3, x, merge_outputs=True, valid_length=lengths)[0]
        return self.inner(x)


@pytest.mark.parametrize("case", [case for case in LAYERS + CELLS if "(Sequential" not in case])
def test_a_graph_deduces_the_shapes_and_can_be_exported(case, x, tmp_path):
    net, lengths = ready(Whole(build(mx, case))), nd.array([2, 3])
    net.hybridize()
    found = net(x, lengths)
    graph, weights = net.export(tmp_path / "net")
    names = [name for name in mx.sym.load(graph).list_inputs() if name.startswith("data")]
    imported = gluon.SymbolBlock.imports(graph, sorted(names), weights)
    net.hybridize(False)
    assert_same([found, imported(*(x, lengths)[: len(names)])], [net(x, lengths)] * 2)


def test_one_graph_can_have_several_batch_sizes(x):
    net = gluon.nn.HybridSequential()
    net.add(rnn.LSTM(2, layout="NTC"), rnn.GRU(1))
    ready(net).hybridize()
    found = net(x)
    net.hybridize(False)
    assert_same(found, net(x))


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_layer_honours_lengths(kind, hybridize, x):
    layer = ready(getattr(rnn, kind)(2, 2, bidirectional=True, use_sequence_length=True))
    layer.hybridize(hybridize)
    plain = getattr(rnn, kind)(2, 2, bidirectional=True, params=layer.params)
    outputs, states = layer(x, layer.begin_state(3), nd.array([2, 1, 2]))
    alone, last = plain(x[:1, 1:2], plain.begin_state(1))
    assert_same([outputs[:1, 1:2], [each[:, 1:2] for each in states]], [alone, last])
    assert outputs[1, 1].tolist() == [0] * 4


def test_dropout_comes_between_layers_and_only_in_training(x):
    one, two = (ready(rnn.GRU(2, layers, dropout=1)) for layers in (1, 2))
    predicted = one(x), two(x)
    with autograd.train_mode():
        assert_same([one(x), two(x)], [predicted[0], two(x * 5)])
    assert not np.allclose(predicted[1].asnumpy(), two(x * 5).asnumpy())


@pytest.mark.parametrize("hybridize", [False, True])
def test_zoneout_keeps_previous_values(hybridize):
    cell = rnn.ZoneoutCell(rnn.RNNCell(200, "relu", i2h_bias_initializer="ones"), 0.5, 1)
    cell.initialize(mx.init.Constant(1))
    cell.hybridize(hybridize)
    with autograd.train_mode():
        (first, second), (state,) = cell.unroll(2, nd.array([[[0], [1]]]))
    assert set(zip(first[0].tolist(), second[0].tolist(), strict=True)) == {
        *[(0, 0), (0, 2), (1, 1), (1, 2)]
    }
    assert not state.asnumpy().any()


def test_parameters_are_saved_and_loaded(x, tmp_path):
    old, new = ready(rnn.LSTM(2, bidirectional=True)), rnn.LSTM(2, bidirectional=True)
    expected = old(x)
    old.save_parameters(tmp_path / "lstm.params")
    new.load_parameters(tmp_path / "lstm.params")
    assert_same(new(x), expected)


def test_states_follow_the_device_and_the_dtype(x):
    with simulated_gpus():
        layer, cell = ready(rnn.LSTM(2), ctx=mx.gpu(1)), ready(rnn.GRUCell(2), ctx=mx.gpu(1))
        layer.cast("float64")
        cell.cast("float64")
        x = x.astype("float64").as_in_context(mx.gpu(1))
        for each in flat([layer(x), cell.unroll(3, x)]):
            assert (each.context, each.asnumpy().dtype) == (mx.gpu(1), np.float64)


def test_np_arrays_give_np_arrays(x):
    layer, cell = ready(rnn.LSTM(2)), ready(rnn.BidirectionalCell(rnn.GRUCell(1), rnn.RNNCell(1)))
    expected = layer(x, layer.begin_state(3)), cell.unroll(3, x)
    with mx.np_shape(), mx.np_array():
        found = layer(x.as_np_ndarray(), layer.begin_state(3)), cell.unroll(3, x.as_np_ndarray())
    assert {type(each) for each in flat(found)} == {mx.np.ndarray}
    assert_same(found, expected)


def test_mistakes_are_named(x):
    lstm, cell = ready(rnn.LSTM(2, input_size=2)), ready(rnn.LSTMCell(2, input_size=2))
    for call, *words in [
        (lambda: rnn.LSTM(2, layout="NCT"), "layout", "NCT"),
        (lambda: rnn.RNN(2, activation="elu"), "activation", "elu"),
        (lambda: lstm(x, lstm.begin_state(2)), "state", "(1, 3, 2)", "(1, 2, 2)"),
        (lambda: lstm(x, lstm.begin_state(3)[0]), "2 states", "given 1"),
        (lambda: lstm(x, None, nd.ones(3)), "use_sequence_length"),
        (lambda: cell.unroll(4, x), "length is 4", "3 steps"),
        (lambda: cell(x[0], cell.begin_state(3)[:1]), "list of 2"),
        (lambda: nd.CTCLoss(x, nd.array([[1], [2], [1]])).asnumpy(), "label", "0 to 1", "has 2"),
    ]:
        with raises(ValueError, *words):
            call()
    rnn.ResidualCell(cell)
    with raises(mx.PlaitError, "modifier"):
        cell.begin_state(1)
