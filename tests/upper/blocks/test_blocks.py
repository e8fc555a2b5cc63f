"""Parameters, blocks, their files, and Gluon's utilities."""

import copy
import json
import pickle

import numpy as np
import pytest
from gpus import simulated_gpus
from plait.gluon import nn, utils
from upper.blocks import block_cases as cases

import plait as mx
from plait import autograd, gluon, nd, npx
from plait._upper import numpy

NETWORK = json.loads((cases.RECORDED / "network.json").read_text())

both_ways = pytest.mark.parametrize("hybridized", [False, True])


def ones(block, ctx=None, hybridized=False):
    block.initialize(mx.init.One(), ctx)
    block.hybridize(hybridized)
    return block


def assert_recorded(outputs):
    np.testing.assert_allclose([y.asnumpy() for y in outputs], NETWORK["outputs"], atol=1e-6)


@both_ways
def test_scopes_sharing_and_deferred_shapes_are_mxnets(hybridized):
    network, x = cases.small_network(mx)
    ones(network, hybridized=hybridized)(x)
    cases.fill(mx, network)
    assert cases.layout(network) == NETWORK["layout"]
    assert_recorded(network(x))
    assert list(network.collect_params(".*head")) == ["net_head_weight", "net_head_bias"]


@pytest.mark.parametrize("file", ["network.params", "network-0000.params"])
def test_mxnets_parameters_load(file):
    network, x = cases.small_network(mx)
    network.load_parameters(cases.RECORDED / file)
    assert_recorded(network(x))


def imported(folder):
    files = folder / "network-symbol.json", folder / "network-0000.params"
    return gluon.SymbolBlock.imports(files[0], "data", files[1])


def test_saved_files_hold_what_mxnets_do(tmp_path):
    network, x = cases.small_network(mx)
    network.load_parameters(cases.RECORDED / "network.params")
    with pytest.raises(RuntimeError, match=r"Call hybridize\(\)"):
        network.export(tmp_path / "network")
    network.hybridize()
    network(x)
    network.export(tmp_path / "network")
    network.save_parameters(tmp_path / "network.params")
    for file in "network.params", "network-0000.params":
        ours, theirs = (nd.load(folder / file) for folder in (tmp_path, cases.RECORDED))
        assert {k: v.tolist() for k, v in ours.items()} == {
            k: v.tolist() for k, v in theirs.items()
        }
    ours, theirs = (mx.sym.load(at / "network-symbol.json") for at in (tmp_path, cases.RECORDED))
    assert ours.get_internals().list_outputs() == theirs.get_internals().list_outputs()
    assert_recorded(imported(tmp_path)(x))


def test_shared_parameters_can_be_saved_once_and_by_name(tmp_path):
    network, x = cases.small_network(mx)
    network.load_parameters(cases.RECORDED / "network.params")
    network.save_parameters(tmp_path / "once", deduplicate=True)
    network.save_params(tmp_path / "named")
    for file in tmp_path.iterdir():
        assert len(nd.load(file)) == len(NETWORK["layout"]) - 2
        other, _ = cases.small_network(mx)
        other.load_parameters(file)
        assert_recorded(other(x))


@both_ways
def test_an_imported_model_is_a_layer_that_learns(hybridized):
    inner, (_, x) = imported(cases.RECORDED), cases.small_network(mx)
    assert_recorded(inner(x))
    outer = cases.holding(nn.HybridSequential(), inner, nn.HybridLambda(lambda F, a, b: a + 0 * b))
    outer.hybridize(hybridized)
    with autograd.record():
        y = outer(x)
    y.backward()
    assert inner.params["net_head_weight"].grad().norm().item() > 0
    inner.cast("float16")
    for name, parameter in inner.params.items():
        assert parameter.data().dtype == (np.float32 if "batchnorm" in name else np.float16)


def test_a_symbol_block_shares_parameters_and_deduces_the_others():
    dense, data = ones(nn.Dense(2, in_units=3)), mx.sym.var("data")
    output = mx.sym.FullyConnected(dense(data), num_hidden=1, no_bias=True, name="top")
    block = gluon.SymbolBlock(output, data, dense.collect_params())
    block.params["top_weight"].initialize("ones")
    assert block(nd.ones((1, 3))).tolist() == [[6]]
    with pytest.raises(ValueError, match=r"takes the inputs \['data'\], but got 2"):
        block(nd.ones(3), nd.ones(3))


@pytest.mark.parametrize(
    ("bias", "message", "remedy"),
    [
        ({}, "lacks 'bias'", {"allow_missing": True}),
        ({"bias": nd.ones(1), "other": nd.ones(1)}, "has 'other'", {"ignore_extra": True}),
        ({"bias": nd.ones(1, dtype="float16")}, "saved one is float16", {"cast_dtype": True}),
        ({"bias": nd.ones(2)}, r"has shape \(1,\), not \(2,\)", None),
    ],
)
def test_a_refused_file_changes_nothing(tmp_path, bias, message, remedy):
    dense, file = ones(nn.Dense(1, in_units=1)), tmp_path / "file"
    nd.save(file, {"weight": nd.full((1, 1), 5), **bias})
    with pytest.raises(ValueError, match=message):
        dense.load_parameters(file)
    assert dense.weight.data().item() == 1
    if remedy:
        dense.load_parameters(file, **remedy)
        assert dense.weight.data().item() == 5
        assert dense.bias.data().dtype == np.float32


def test_a_parameter_says_why_it_has_no_values():
    dense = nn.Dense(2)
    with pytest.raises(RuntimeError, match="has not been initialized"):
        dense(nd.ones((1, 3)))
    dense.initialize()
    with pytest.raises(gluon.DeferredInitializationError, match="first forward pass"):
        dense.weight.data()
    dense.weight.set_data(nd.ones((2, 3)))
    assert dense(nd.ones((1, 3))).tolist() == [[3, 3]]
    with pytest.warns(UserWarning, match="already initialized"):
        dense.initialize()
    with pytest.raises(ValueError, match="allow_deferred_init"):
        gluon.Parameter("w", shape=(0, 2)).initialize()
    with pytest.raises(TypeError, match="no sparse storage"):
        gluon.Parameter("w", stype="row_sparse")


def test_initializers_that_go_by_name():
    dense = nn.Dense(1, in_units=1, bias_initializer="ones", prefix="")
    dense.initialize(mx.init.Mixed([".*"], [mx.init.Constant(3)]))
    assert (dense.weight.data().item(), dense.bias.data().item()) == (3, 1)


@both_ways
def test_gradients_are_added_zeroed_and_frozen(hybridized):
    dense = ones(nn.Dense(1, in_units=1), hybridized=hybridized)

    def step():
        with autograd.record():
            y = dense(nd.ones((1, 1)))
        y.backward()

    step()
    dense.collect_params().setattr("grad_req", "add")
    for _ in range(3):
        step()
    assert dense.weight.grad().item() == dense.weight.data().grad.item() == 3
    dense.collect_params().zero_grad()
    dense.weight.grad_req = "null"
    step()
    assert dense.bias.grad().item() == 1
    assert dense.weight.data().grad is None
    with pytest.raises(RuntimeError, match="grad_req is 'null'"):
        dense.weight.grad()


@both_ways
def test_each_device_has_its_own_copy(tmp_path, hybridized):
    with simulated_gpus():
        devices = [mx.gpu(0), mx.gpu(1)]
        norm = ones(nn.BatchNorm(momentum=0), devices, hybridized)
        with autograd.record():
            outputs = [norm(x) for x in utils.split_and_load(np.c_[[0, 2, 4, 6]], devices)]
        autograd.backward(outputs)
        assert [(g.context, g.item()) for g in norm.beta.list_grad()] == [(d, 2) for d in devices]
        assert [mean.item() for mean in norm.running_mean.list_data()] == [1, 5]
        norm.save_parameters(tmp_path / "file")
        assert nd.load(tmp_path / "file")["running_mean"].item() == 3
        with pytest.raises(RuntimeError, match=r"not initialized on cpu\(0\)"):
            norm(nd.ones((2, 1)))
        norm.collect_params().reset_ctx(mx.cpu())
        assert norm(nd.full((1, 1), 3)).item() == 0
        synchronised = ones(gluon.contrib.nn.SyncBatchNorm(1), devices, hybridized)
        with autograd.record(), pytest.raises(TypeError, match="across devices"):
            synchronised(nd.ones((2, 1), devices[0]))


def test_a_graph_is_traced_once_for_each_mode_and_arrangement():
    traced = []

    def function(F, x, pair):
        traced.append(F)
        y = x if pair is None else x + pair[0] * pair[1]
        return y * (2 if autograd.is_training() else 1), [x]

    block, x = ones(nn.HybridLambda(function), hybridized=True), nd.array([3])
    for _ in range(3):
        y, [same] = block(x, [x, x])
        assert (y.item(), same.item(), block(x, None)[0].item()) == (12, 3, 3)
        with autograd.train_mode():
            assert block(x, None)[0].item() == 6
    assert traced == [mx.sym] * 3
    with pytest.raises(TypeError, match="takes only arrays"):
        block(x, 2)


@both_ways
def test_dropout_draws_afresh_and_only_in_training(hybridized):
    dropout, x = ones(nn.Dropout(0.5), hybridized=hybridized), nd.ones(200)
    with autograd.train_mode():
        assert len({tuple(dropout(x).tolist()) for _ in range(4)}) == 4
    assert dropout(x).tolist() == x.tolist()


@both_ways
def test_variational_dropout_keeps_its_mask_until_it_is_reset(hybridized):
    base = gluon.rnn.RNNCell(100, "relu")
    cell = gluon.contrib.rnn.VariationalDropoutCell(base, drop_outputs=0.5)
    ones(cell, hybridized=hybridized)
    with autograd.train_mode():
        (a, b), (c, _) = (cell.unroll(2, nd.ones((1, 2, 1)))[0] for _ in range(2))
    assert set(a[0].tolist()) == {0, 2}
    assert (a > 0).tolist() == (b > 0).tolist() != (c > 0).tolist()


def test_hooks_run_until_they_are_detached():
    block, seen = nn.Activation("relu"), []
    handle = block.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].item()))
    with block.register_forward_hook(lambda _, inputs, output: seen.append(output.item())):
        block(nd.array([-1]))
    handle.detach()
    block(nd.array([-2]))
    assert seen == [-1, 0]


@both_ways
def test_summary_lists_layers_and_counts_parameters(capsys, hybridized):
    network, x = cases.small_network(mx)
    ones(network, hybridized=hybridized).summary(x)
    text = " ".join(capsys.readouterr().out.split())
    assert "Input (2, 1, 3, 3) 0 Conv2D-1 (2, 2, 2, 2) 10 BatchNorm-2 (2, 2, 2, 2) 8" in text
    assert "Non-trainable params: 7 Shared params: 12 Unique parameters in model: 66" in text


@both_ways
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda block: pickle.loads(pickle.dumps(block))])
def test_a_copy_learns_on_its_own(clone, hybridized):
    dense, x = ones(nn.Dense(1), hybridized=hybridized), nd.full((1, 1), 2)
    dense(x)
    other = clone(dense)
    other.weight.set_data(nd.full((1, 1), 4))
    with autograd.record():
        y = other(x)
    y.backward()
    assert (y.item(), other.weight.grad().item()) == (8, 2)
    assert (dense(x).item(), dense.weight.grad().item()) == (2, 0)


def test_mistakes_in_building_a_network_are_named():
    block = nn.HybridBlock()
    with pytest.raises(TypeError, match="must be HybridBlocks"):
        block.child = nn.Sequential()
    block.child = nn.Dense(1, prefix="same_")
    with pytest.raises(TypeError, match="cannot be replaced by int"):
        block.child = 1
    block.layers = [nn.Dense(1, prefix="same_")]
    with pytest.warns(UserWarning, match="layers holds blocks that are not its children"):
        block.collect_params()
    block.register_child(block.layers[0])
    with pytest.raises(ValueError, match="Two different parameters are named 'same_weight'"):
        block.collect_params()
    with pytest.raises(ValueError, match=r"has shape \(1, 0\), not \(2, 0\)"):
        nn.Dense(2, params=block.child.params)


@pytest.fixture
def numpy_mode():
    npx.set_np()
    yield
    npx.reset_np()


@both_ways
@pytest.mark.usefixtures("numpy_mode")
def test_np_arrays_go_in_and_come_out(hybridized):
    own = nn.HybridLambda(lambda F, x: F.npx.relu(x) - F.np.zeros_like(x).sum())
    network = cases.holding(nn.HybridSequential(), nn.Dense(2), own, nn.BatchNorm(epsilon=0))
    ones(network, hybridized=hybridized)
    assert network[0].weight.shape == (2, -1)
    x = nd.ones((1, 3)).as_np_ndarray()
    with autograd.record(train_mode=False):
        loss = gluon.loss.L2Loss()(network(x), x[:, :2])
    loss.backward()
    weight = network[0].weight
    assert type(loss) is type(weight.data()) is type(weight.grad()) is type(x)
    assert (loss.tolist(), weight.grad().tolist()) == ([2], [[1] * 3] * 2)
    assert type(network[0](nd.ones((1, 3)))) is nd.NDArray


@pytest.mark.parametrize(("module", "dtype"), [(numpy, "float32"), (mx.np, "float64")])
def test_f_np_has_the_meaning_of_the_input(module, dtype):
    result = nn.HybridLambda(lambda F, x: F.np.ones(1))(module.ones(1))
    assert (type(result), result.dtype) == (module.ndarray, dtype)


def test_split_data():
    x = nd.arange(10).reshape((2, 5))
    parts = utils.split_data(x, 3, batch_axis=1, even_split=False)
    assert [part[0].tolist() for part in parts] == [[0, 1], [2, 3], [4]]
    with pytest.raises(ValueError, match="even_split=False"):
        utils.split_data(x, 3, batch_axis=1)


def test_clip_global_norm():
    arrays = [nd.array([300], dtype="float16"), nd.array([[400]])]
    assert utils.clip_global_norm(arrays, 1000, check_isfinite=False).tolist() == [500]
    assert utils.clip_global_norm(arrays, 250) == 500
    assert [array.item() for array in arrays] == [150, 200]
    with pytest.warns(UserWarning, match="the norm is inf"):
        utils.clip_global_norm([nd.array([np.inf])], 1)


def test_download_only_finds_a_file_that_is_there(tmp_path):
    with pytest.raises(RuntimeError, match="downloads nothing"):
        utils.download("data/empty", str(tmp_path))
    (tmp_path / "empty").touch()
    sha1 = "da39a3ee5e6b4b0d3255bfef95601890afd80709"
    assert utils.download("data/empty", str(tmp_path), sha1_hash=sha1) == str(tmp_path / "empty")


@pytest.mark.parametrize("loss", [gluon.loss.L1Loss, gluon.loss.SigmoidBCELoss])
def test_np_labels_and_weights_of_a_loss_may_be_bool(loss):
    x = nd.array([[1, -2], [3, 4]]).as_np_ndarray()
    masks = x > 0, x < 4
    wanted = loss()(x, *(mask.astype("float32") for mask in masks))
    assert loss()(x, *masks).tolist() == wanted.tolist()
