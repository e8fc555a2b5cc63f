"""Inference folds layers into convolutions, and gives what the separate layers give."""

import numpy as np
import pytest

import plait as mx
from plait import autograd, gluon, nd, sym
from plait._upper.symbol._folding import find_chains
from plait._upper.symbol._graph import nodes_of

x = sym.var("x")


def conv(data, name, **options):
    return sym.Convolution(data, kernel=(3, 3), pad=(1, 1), num_filter=4, name=name, **options)


c, other = conv(x, "c"), conv(x, "other", no_bias=True)
bn = sym.BatchNorm(c, fix_gamma=False, eps=0.25, name="bn")

# Each graph, and the number of nodes in each of its chains.
GRAPHS = {
    "all four": (sym.Activation(x + bn, act_type="relu"), [4]),
    "a fixed gamma": (sym.clip(sym.BatchNorm(other), -0.5, 0.5), [3]),
    "a sum of two convolutions": (sym.relu(bn + sym.BatchNorm(other)), [4, 2]),
    "a sum that broadcasts": (sym.relu(sym.broadcast_add(bn, sym.mean(x, 0, True))), [4]),
    "a sum with itself": (bn + bn, [2]),
    "bounds in the wrong order": (sym.clip(c, 0.5, -0.5), [2]),
    "another activation": (sym.Activation(bn, act_type="tanh"), [2]),
    "an activation before BatchNorm": (sym.BatchNorm(sym.relu(c)), [2]),
    "BatchNorm along another axis": (sym.BatchNorm(c, axis=2), []),
    "BatchNorm with its statistics": (sym.BatchNorm(c, output_mean_var=True), []),
    "a result that is used twice": (sym.relu(c) * c, []),
    "a result that is an output": (sym.Group([sym.relu(bn), bn]), [2]),
    "all internals": (sym.relu(bn).get_internals(), []),
}


def assert_close(found, expected, dtype="float32"):
    assert found.dtype == expected.dtype
    bound = 32 * np.finfo(dtype).eps * max(np.abs(expected.asnumpy()).max(), 1)
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=0, atol=bound)


def randomise(arrays, rng):
    for name, array in arrays.items():
        array[:] = rng.uniform(*((0.5, 1) if name.endswith("var") else (-0.5, 0.5)), array.shape)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_gives_the_results_of_its_separate_nodes(name, dtype, rng):
    graph, lengths = GRAPHS[name]
    assert [
        len(each.nodes) for each in find_chains(nodes_of(graph._heads), graph._heads)
    ] == lengths
    executor = graph.simple_bind(mx.cpu(), "null", {"x": dtype}, x=(2, 4, 4, 5))
    for _ in range(3):  # the third run is a replay
        randomise(executor.arg_dict | executor.aux_dict, rng)
        separate = executor._run(records=True, is_train=False)
        for found, expected in zip(executor.forward(), separate, strict=True):
            assert_close(found, expected, dtype)


def test_a_chain_is_one_task():
    executor = GRAPHS["all four"][0].simple_bind(mx.cpu(), "null", x=(2, 4, 4, 5))
    with mx.profiler.profile() as profile:
        executor._run(records=False, is_train=False)
    assert {name: each.calls for name, each in profile.summary().operators.items()} == {
        "Convolution": 1
    }


def test_a_block_follows_changes_to_its_parameters(rng):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(4, 3), gluon.nn.BatchNorm(momentum=0.5), gluon.nn.Activation("relu"))
    net.initialize()
    net.hybridize()
    data = nd.array(rng.normal(size=(2, 3, 6, 6)))
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})

    def train():
        with autograd.record():
            y = net(data)
        y.backward()
        trainer.step(2)

    def set_data():
        net[0].weight.set_data(nd.array(rng.uniform(-0.3, 0.3, net[0].weight.shape)))

    def write_in_place():
        net[1].running_mean.data()[:] = -1

    before = [net(data) for _ in range(3)][-1]
    for change in (train, set_data, write_in_place):
        change()
        after = net(data)
        assert_close(after, net[2](net[1](net[0](data))))
        assert after.tolist() != before.tolist()
        before = after


def test_gradients_pass_through_a_chain_that_is_recorded_but_not_training(rng):
    block = gluon.SymbolBlock(bn, x)
    block.initialize()
    data = nd.array(rng.normal(size=(2, 4, 4, 5)))
    block(data)
    with autograd.record(train_mode=False):
        y = block(data)
    y.backward()
    assert block.collect_params()["bn_beta"].grad().tolist() == [2 * 4 * 5] * 4


def test_an_error_names_the_node_at_fault():
    graph = sym.relu(c + sym.var("y"))
    values = {"x": (1, 4, 4, 5), "c_weight": (4, 4, 3, 3), "c_bias": (3,), "y": (1, 4, 4, 5)}
    with pytest.raises(ValueError, match=r"node 'c' \(Convolution\).*bias must have shape"):
        sym._compile(graph, list(values))([*map(nd.ones, values.values())])
