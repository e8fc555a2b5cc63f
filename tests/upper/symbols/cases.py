"""Graphs and training runs that are written once, and given both MXNet and Plait as `mx`."""

import json
import zlib

import numpy as np

# Each is built from `x` and `y`, which have that shape. `w` has a shape that must be deduced.
GRAPHS = {
    (2, 3): """
        (x + y) * (x - y) / y + x % y + x**y
        (1 - x) * 2 + 2 / x - x / 3 + x**2 + 2**x + x % 0.3 - (-y) + abs(y - 1) + (x + 1)
        s.Group([x == y, x != 1, x > y, x >= 1, x < 1, x <= y, 1 < x])
        s.maximum(x, y) + s.maximum(x, 1) + s.minimum(1, x) + s.hypot(x, 1) + s.pow(x, 2)
        s.broadcast_add(x, s.arange(3)) * s.ones((2, 3)) + s.full((2, 3), 3) + s.eye(2, 3)
        s.broadcast_mul(x, s.linspace(0, 1, 3)) + s.arange(0, 3, repeat=2).reshape((2, 3))
        s.FullyConnected(s.zeros((0, 5)), num_hidden=3) + x
        s.concat(*s.split(x, 3)[1:], y, dim=1).flatten().sum(axis=1)
        s.Group([s.split_v2(x, (1,), axis=1), s.split_v2(y, 2, squeeze_axis=True)])
        s.add_n(x, y, s.stop_gradient(x), s.identity(w * 2))
        s.stack(x, y, axis=1).transpose((2, 0, 1)).slice_axis(axis=0, begin=1, end=None)
        s.slice(x, begin=(None, 1), end=(1, None)).astype("float64").clip(0.7, 1.2)
        s.topk(x, k=2, ret_typ="both")
        s.topk(x, axis=None, k=2, ret_typ="value")
        s.where(x > 1, x, y) + s.pick(x, s.argmax(y, axis=1), keepdims=True).tile((1, 3))
        s.linalg.gemm2(x, y, transpose_b=True, alpha=2) + s.dot(x, s.swapaxes(y, 0, 1))
        s.moments(x, axes=(0,))
        s.FullyConnected(x, s.cast(w, dtype="float32"), num_hidden=4, no_bias=True, name="fc")
        s.SoftmaxOutput(s.FullyConnected(data=x, num_hidden=4), name="softmax")
        s.LinearRegressionOutput(x, grad_scale=2)
        s.LogisticRegressionOutput(s.FullyConnected(x, num_hidden=1))
        s.MAERegressionOutput(x, y)
        s.Group([s.MakeLoss(s.square(x - y), grad_scale=3), s.BlockGrad(x)])
        s.LayerNorm(s.Embedding(s.floor(x), input_dim=2, output_dim=3))
        s.Custom(x, op_type="scaled", factor=3, name="custom")
    """,
    (2, 4, 4, 4): """
        s.Pooling(s.Convolution(x, kernel=(3, 3), num_filter=2, num_group=2), global_pool=True)
        s.Activation(s.BatchNorm(x, fix_gamma=False), act_type="tanh").mean(axis=(2, 3))
        s.LeakyReLU(s.InstanceNorm(x).max(axis=3) + 3, act_type="prelu")
        s.GroupNorm(x, num_groups=2).max(axis=(2, 3))
        s.Crop(s.Deconvolution(x, kernel=(2, 2), num_filter=1), y, offset=(1, 0))
        s.Crop(s.LRN(x, nsize=3, alpha=0.5), h_w=(1, 2), center_crop=True)
        s.UpSampling(x, scale=2, sample_type="bilinear", num_filter=4).max(axis=(2, 3))
        s.contrib.BilinearResize2D(s.Dropout(x, p=0), height=2, width=1)
        s.SoftmaxOutput(s.slice_axis(x, axis=3, begin=0, end=1), multi_output=True)
    """,
    (3, 2, 4): """
        s.RNN(x, state_size=2, num_layers=2, mode="lstm", bidirectional=True, state_outputs=True)
        s.RNN(x, state=s.zeros((1, 0, 3)), state_size=3, num_layers=1, mode="gru")
        s.RNN(x, packed, s.zeros((1, 0, 2)), state_size=2, num_layers=1, mode="rnn_tanh")
        s.CTCLoss(x, s.ones((2, 1)))
        s.SequenceLast(s.SequenceMask(x), s.ones(2), use_sequence_length=True)
        s.contrib.box_decode(x, s.slice_axis(y, axis=0, begin=0, end=1), std0=0.1)
    """,
}
CASES = {line.strip(): shape for shape in GRAPHS for line in GRAPHS[shape].strip().splitlines()}


def values(name, shape):
    """From 0.5 to 1.5, and the same in every version of NumPy."""
    steps = np.arange(int(np.prod(shape))) ** 2 * 0.37 + zlib.crc32(name.encode()) % 100
    return (1 + np.sin(steps) / 2).astype("float32").reshape(shape)


def listed(array):
    return [float(f"{each:.7g}") for each in array.asnumpy().ravel()]


def register_scaled(mx):
    class Scaled(mx.operator.CustomOp):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(
                out_data[0], req[0], in_data[0].asnumpy() * self.factor + in_data[1].asnumpy()
            )

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * self.factor)
            self.assign(in_grad[1], req[1], out_grad[0].sum(axis=0))

    @mx.operator.register("scaled")
    class ScaledProp(mx.operator.CustomOpProp):
        def __init__(self, factor):
            super().__init__(need_top_grad=True)
            self.factor = float(factor)

        def list_arguments(self):
            return ["data", "bias"]

        def infer_shape(self, in_shape):
            return [in_shape[0], in_shape[0][1:]], [in_shape[0]], []

        def create_operator(self, ctx, shapes, dtypes):
            return Scaled(self.factor)


def build(mx, case):
    s = mx.sym
    with mx.name.NameManager():
        names = {name: s.var(name) for name in "xyw"}
        if "packed" in case:  # as Gluon's layers pack their weights, before they know the input
            shapes = {"i2h": (2, 0), "h2h": (2, 2), "biases": (4,)}
            parts = [s.var(name, shape=shape).reshape(-1) for name, shape in shapes.items()]
            names["packed"] = s._internal._rnn_param_concat(*parts, dim=0)
        return eval(case, {"s": s, **names})


def observe(mx, symbol, shape, ctx=None):
    """The names and shapes, and the values in prediction and after one pass of training."""
    arguments = symbol.list_arguments()
    given = {name: shape for name in ("x", "y") if name in arguments}
    exact = {
        "names": [arguments, symbol.list_outputs(), symbol.list_auxiliary_states()],
        "internals": symbol.get_internals().list_outputs(),
        "shapes": symbol.infer_shape(**given),
    }
    executor = symbol.simple_bind(ctx or mx.cpu(), **given)
    for name, array in {**executor.arg_dict, **executor.aux_dict}.items():
        array[:] = values(name, array.shape) - (name not in given and "var" not in name)
        if name.endswith("label"):
            array[:] = np.floor(values(name, array.shape))
    close = {f"output {at}": listed(each) for at, each in enumerate(executor.forward())}
    outputs = executor.forward(is_train=True)
    heads = [mx.nd.array(values("head", each.shape), dtype=each.dtype) for each in outputs]
    executor.backward(heads)
    close.update({f"trained {at}": listed(each) for at, each in enumerate(outputs)})
    close.update({f"gradient {name}": listed(each) for name, each in executor.grad_dict.items()})
    close.update({f"state {name}": listed(each) for name, each in executor.aux_dict.items()})
    return {"exact": json.loads(json.dumps(exact)), "close": close}


def classifier(mx):
    net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="fc1", lr_mult=2)
    net = mx.sym.BatchNorm(net, fix_gamma=False, name="bn")
    net = mx.sym.Activation(net, act_type="tanh", name="tanh")
    net = mx.sym.FullyConnected(net, num_hidden=2, name="fc2")
    return mx.sym.SoftmaxOutput(net, name="softmax")


def batches(mx):
    data = values("data", (22, 3))
    return mx.io.NDArrayIter(data, (data[:, 0] > 1).astype("float32"), batch_size=8)


TRAINING = {"optimizer_params": {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}}


def fitted(mx, **options):
    shapes = {"fc1_weight": (4, 3), "fc2_weight": (2, 4)}
    start = {name: mx.nd.array(values(name, shape) - 1) for name, shape in shapes.items()}
    module = mx.mod.Module(classifier(mx), **options)
    module.fit(batches(mx), arg_params=start, allow_missing=True, num_epoch=2, **TRAINING)
    return module


def resumed(mx, prefix):
    module = mx.mod.Module.load(prefix, 2, load_optimizer_states=True)
    module.fit(batches(mx), begin_epoch=2, num_epoch=3, **TRAINING)
    return module


def summary(mx, module):
    arg_params, aux_params = module.get_params()
    found = {name: listed(each) for name, each in {**arg_params, **aux_params}.items()}
    found["score"] = [float(module.score(batches(mx), "ce")[0][1])]
    return {**found, "predictions": listed(module.predict(batches(mx)))}


def bucketed(mx):
    def generate(length):
        words = mx.sym.Embedding(mx.sym.var("data"), input_dim=2, output_dim=3)
        scores = mx.sym.FullyConnected(mx.sym.sum(words, axis=1) / length, num_hidden=2)
        return mx.sym.SoftmaxOutput(scores, name="softmax"), ("data",), ("softmax_label",)

    module = mx.mod.BucketingModule(generate, 4)
    labels = [("softmax_label", (2,))]
    module.bind([("data", (2, 4))], labels)
    shapes = {"embedding0_weight": (2, 3), "fullyconnected0_weight": (2, 3)}
    start = {name: mx.nd.array(values(name, shape)) for name, shape in shapes.items()}
    module.init_params(arg_params=start, allow_missing=True)
    module.init_optimizer(**TRAINING)
    for length in (2, 4, 3, 2):
        data, label = mx.nd.array(np.floor(values("words", (2, length)))), mx.nd.array([0, 1])
        described = {"provide_data": [("data", data.shape)], "provide_label": labels}
        module.forward_backward(mx.io.DataBatch([data], [label], bucket_key=length, **described))
        module.update()
    return {name: listed(each) for name, each in module.get_params()[0].items()}
