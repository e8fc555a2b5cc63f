"""Building, inferring and running symbols."""

import copy
import json
import pickle
import sys
import weakref

import numpy as np
import pytest
from gpus import simulated_gpus
from upper.symbols import cases
from upper.symbols.recorded import RESULTS, assert_close

import plait as mx
from plait import autograd, nd, sym

x, y = sym.var("x"), sym.var("y")
synced = sym.contrib.SyncBatchNorm(x, ndev=2, key="k", name="synced")


@pytest.fixture(autouse=True)
def scaled_operator():
    cases.register_scaled(mx)
    yield
    del nd.Custom


def structure(graph):
    return [(n["op"], n["name"], [each[:2] for each in n["inputs"]]) for n in graph["nodes"]]


@pytest.mark.parametrize("case", cases.CASES)
def test_a_graph_matches_mxnet_whether_built_here_or_there(case):
    expected, built = RESULTS[case], cases.build(mx, case)
    assert structure(json.loads(built.tojson())) == structure(expected["graph"])
    for symbol in (sym.load_json(built.tojson()), sym.load_json(json.dumps(expected["graph"]))):
        found = cases.observe(mx, symbol, cases.CASES[case])
        assert found["exact"] == expected["exact"]
        assert_close(found["close"], expected["close"])


@pytest.mark.parametrize("case", [c for c in cases.CASES if "s.zeros" in c or "BatchNorm" in c])
def test_a_graph_runs_on_a_gpu(case):
    with simulated_gpus():
        found = cases.observe(mx, cases.build(mx, case), cases.CASES[case], mx.gpu(1))
    assert_close(found["close"], RESULTS[case]["close"])


def test_scopes_give_names_and_attributes():
    with mx.name.Prefix("a_"), mx.AttrScope(ctx_group="one"), mx.AttrScope(__tag__="b"):
        first, second = sym.FullyConnected(x, num_hidden=2, lr_mult=3), sym.relu(x, name="r")
    assert (first.name, second.name) == ("a_fullyconnected0", "a_r")
    assert first.attr_dict()["a_fullyconnected0_weight"]["__lr_mult__"] == "3"
    assert (second.attr("ctx_group"), second.attr("__tag__")) == ("one", "b")
    assert sym.relu(x, name="r").list_attr() == {}


def test_numpy_values_are_written_as_mxnet_reads_them():
    symbol = sym.zeros((np.int64(2),), dtype=np.float16, name="z") * np.float32(2)
    assert symbol.attr_dict()["z"] == {"shape": "(2,)", "dtype": "float16"}


def test_composing_and_copying_leave_the_original_alone():
    difference = x - y
    composed = difference(y=x * 3)
    assert (difference.list_arguments(), composed.list_arguments()) == (["x", "y"], ["x"])
    for each in (composed, copy.deepcopy(composed), pickle.loads(pickle.dumps(composed))):
        assert each.eval(x=nd.ones(1))[0].asscalar() == -2


def test_shapes_and_dtypes_that_are_partly_known():
    net = sym.BatchNorm(sym.FullyConnected(x, sym.var("w", shape=(4, 0)), num_hidden=4))
    assert net.infer_shape_partial() == ([(), (4, 0), (), (), ()], [()], [(), ()])
    with pytest.warns(UserWarning, match="'x', 'w'"):
        assert net.infer_shape() == (None, None, None)
    half, single = np.float16, np.float32
    assert net.infer_type(x=half) == ([half] * 3 + [single] * 2, [half], [single] * 2)


def test_inferring_huge_shapes_allocates_nothing():
    net = sym.FullyConnected(x, num_hidden=10**6) + 1
    assert net.infer_shape(x=(10**6, 10**6))[1] == [(10**6, 10**6)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sym.FullyConnected(x, num_hiden=2, name="f"), "'f'.*no attribute 'num_hiden'"),
        (lambda: sym.FullyConnected(x, name="f").infer_shape(x=(1, 2)), "'f'.*num_hidden"),
        (lambda: sym.FullyConnected(x, x, y, 2, no_bias=True), r"inputs are \['data', 'weight'\]"),
        (lambda: sym.dot(x, y, name="d").infer_shape(x=(2, 3), y=(2, 3)), "node 'd'"),
        (lambda: sym.relu(sym.split(x, 2)), "has 2 outputs"),
        (lambda: sym.relu(nd.ones(1)), "must be a Symbol"),
        (lambda: x + nd.ones(1), "cannot be combined with a NDArray"),
        (lambda: x[0, 1], "Use slice"),
        (lambda: bool(x), "neither true nor false"),
        (lambda: x.infer_shape(z=(1,)), r"not \['z'\]"),
        (lambda: sym.dot(x, y).simple_bind(mx.cpu(), x=(1, 1)), r"\['y'\] do not follow"),
        (lambda: (x + sym.var("x")).eval(x=nd.ones(1)), "more than one variable is named 'x'"),
        (lambda: (x + y).eval(x=nd.ones(1)), "needs an NDArray for 'y'"),
        (lambda: x.simple_bind(mx.cpu(), x=(2,)).forward(x=[1]), r"must have shape \(2,\)"),
        (lambda: x.simple_bind(mx.cpu(), x=(2,)).backward(), "call forward first"),
        (lambda: sym.zeros((0, 2), name="z").eval(), "no shape of node 'z'"),
        (lambda: synced.simple_bind(mx.cpu(), x=(2, 1)).forward(True), "train with ndev=1"),
        (lambda: sym.var("w", stype="csr"), "no sparse storage"),
        (lambda: sym.Custom(x, op_type="absent"), "no custom operator"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(mx.MXNetError, match=message):
        mistake()


def test_an_executor_follows_its_arrays_and_its_requests():
    a, b, total, unused = nd.array([1, 2]), nd.array([3, 4]), nd.zeros(2), nd.ones(2)
    executor = (x * y).bind(mx.cpu(), [a, b], [total, unused], {"x": "add"})
    output = executor.outputs[0]
    executor.forward(is_train=True)
    executor.backward()
    executor.backward(nd.array([1, 0]))
    b[:] = 10
    executor.forward()
    executor.backward()
    assert (output.tolist(), total.tolist(), unused.tolist()) == ([10, 20], [16, 14], [1, 1])
    assert a.grad is None


def test_a_reshaped_executor_shares_the_parameters():
    small = sym.FullyConnected(x, num_hidden=1, name="f").simple_bind(mx.cpu(), x=(1, 2))
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        small.reshape(x=(3, 2))
    large = small.reshape(allow_up_sizing=True, x=(3, 2))
    small.copy_params_from({"f_weight": nd.array([[1, 2]])})
    assert large.forward(x=np.ones((3, 2)))[0].tolist() == [[3]] * 3


def test_a_custom_operator_takes_arrays_too():
    data, bias = nd.ones((2, 1)), nd.ones(1)
    bias.attach_grad()
    with autograd.record():
        result = nd.Custom(data, bias=bias, op_type="scaled", factor=2)
    result.backward()
    assert (result.tolist(), bias.grad.tolist()) == ([[3], [3]], [2])


def test_a_deep_graph_needs_no_recursion():
    depth, net = 2 * sys.getrecursionlimit(), x
    for _ in range(depth):
        net = net + 1
    executor = sym.load_json(net(x=y).tojson()).simple_bind(mx.cpu(), y=(1,))
    assert executor.forward(is_train=True)[0].asscalar() == depth
    executor.backward()
    assert executor.grad_dict["y"].asscalar() == 1


def test_a_warm_run_calls_no_python_for_each_node_and_still_updates_states():
    net = x
    for _ in range(40):
        net = sym.Convolution(net, kernel=(1, 1), stride=(1, 1), pad=(0, 0), num_filter=1)
        net = sym.BatchNorm(net + 1, momentum=0.5).relu()
    shapes = sym._deduce_shapes(net, {"x": (2, 1, 1, 1)})
    inputs, run, calls = [nd.zeros(shapes[n]) for n in net.list_inputs()], sym._compile(net), []
    with autograd.train_mode():
        for _ in range(3):
            run(inputs)
        sys.setprofile(lambda frame, event, _: calls.append(frame) if event == "call" else None)
        try:
            run(inputs)
        finally:
            sys.setprofile(None)
    assert sum("_upper" in frame.f_code.co_filename for frame in calls) < 20
    assert inputs[-2].asscalar() == 1 - 0.5**4


def test_a_temporary_is_dropped_after_its_last_use():
    seen = []

    class Watch(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            assert all(each() is None for each in seen)
            seen.append(weakref.ref(in_data[0]))

    @mx.operator.register("watch")
    class WatchProp(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Watch()

    net = sym.Custom(sym.Custom(x + 1, op_type="watch") + 1, op_type="watch")
    sym._compile(net)([nd.ones(1)])
    assert len(seen) == 2


def test_a_compiled_graph_finds_each_batch_size_and_needs_no_label():
    run = sym._compile(sym.SoftmaxOutput(x + sym.zeros((0, 2))), ["x"])
    for batch in (1, 3, 2):
        assert run([nd.ones((batch, 2))])[0].tolist() == [[0.5, 0.5]] * batch


def test_a_summary_counts_each_parameter_once_and_a_plot_hides_them(capsys):
    shared = mx.sym.var("shared")
    first = mx.sym.FullyConnected(mx.sym.var("data"), shared, num_hidden=6, name="a")
    second = mx.sym.FullyConnected(first, shared, num_hidden=6, name="b")
    mx.viz.print_summary(second, {"data": (1, 2, 3)})
    assert "Total params: 48\n" in capsys.readouterr().out
    mx.viz.print_summary(second)
    assert "Total params: ?\n" in capsys.readouterr().out
    source = mx.viz.plot_network(second, shape={"data": (1, 2, 3)}).source
    edges = [line.strip() for line in source.splitlines() if "->" in line]
    assert edges == ['0 -> 1 [label="2x3"]', "1 -> 2 [label=6]"]
    assert "shared" in mx.viz.plot_network(second, hide_weights=False).source
