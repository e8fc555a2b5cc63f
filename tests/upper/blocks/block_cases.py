"""Gluon programs that run in both MXNet and Plait, which is passed in as `mx`."""

import hashlib
import json
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("recorded")

# On each line a block, and its inputs. `x` is normal, `u` is in (0, 1), and `ints` has a bound.
LAYERS = """
nn.Dense(3) | x(2, 2, 2)
nn.Dense(3, "tanh", False, False) | x(2, 2, 2)
nn.Dense(2, dtype="float64", in_units=3) | x(2, 3).astype("float64")
nn.Dropout(0) | x(2, 3)
nn.Embedding(5, 2) | ints(5, 2, 3)
nn.Embedding(5, 2, sparse_grad=True) | ints(5, 4)
nn.Flatten() | x(2, 2, 2)
nn.BatchNorm() | x(3, 2, 2)
nn.BatchNorm(2, 0.5, 0.1, False, False) | x(3, 2, 2)
nn.BatchNorm(use_global_stats=True) | x(3, 2)
nn.BatchNormReLU() | x(2, 2, 2, 2)
nn.InstanceNorm() | x(2, 2, 3)
nn.InstanceNorm(2, 0.1, False, True) | x(2, 3, 2)
nn.LayerNorm() | x(2, 3)
nn.LayerNorm(1, 0.1, False, False) | x(2, 3, 2)
nn.GroupNorm(2) | x(2, 4, 2)
nn.GroupNorm(epsilon=0.1, scale=False) | x(1, 2, 2, 2)
nn.Lambda("tanh") | x(3)
nn.Lambda(lambda a, b: a * b) | x(3), x(3)
nn.HybridLambda("tanh") | x(3)
nn.HybridLambda(lambda F, a: F.split(a, num_outputs=2)) | x(2, 2)
nn.Activation("softrelu") | x(5)
nn.LeakyReLU(0.1) | x(5)
nn.PReLU() | x(2, 3)
nn.PReLU(in_channels=3) | x(2, 3)
nn.ELU(0.5) | x(5)
nn.SELU() | u(5)
nn.GELU() | x(5)
nn.Swish(2) | x(5)
nn.Conv1D(2, 2, 2, 1, 2) | x(1, 2, 5)
nn.Conv2D(2, (2, 1), groups=2, activation="relu") | x(1, 4, 3, 2)
nn.Conv3D(1, 2, use_bias=False) | x(1, 1, 2, 3, 2)
nn.Conv1DTranspose(2, 3, 2, 1, 1) | x(1, 1, 3)
nn.Conv2DTranspose(2, 2, groups=2, in_channels=4) | x(1, 4, 2, 1)
nn.Conv3DTranspose(1, (1, 2, 1), strides=(1, 2, 1)) | x(1, 2, 1, 2, 2)
nn.MaxPool1D(2, None, 0, "NCW", True) | x(1, 1, 5)
nn.MaxPool2D(3, 2, 1) | x(1, 1, 4, 3)
nn.MaxPool2D(layout="NHWC") | x(1, 2, 2, 2)
nn.MaxPool3D(2, None, 0, True) | x(1, 1, 2, 3, 2)
nn.AvgPool1D(3, 1, 1, "NCW", False, False) | x(1, 1, 4)
nn.AvgPool2D(2, 1, 1, False, "NCHW") | x(1, 1, 2, 2)
nn.AvgPool3D() | x(1, 1, 2, 2, 4)
nn.GlobalMaxPool1D() | x(1, 2, 3)
nn.GlobalMaxPool2D("NHWC") | x(1, 2, 2, 3)
nn.GlobalMaxPool3D() | x(1, 2, 1, 2, 2)
nn.GlobalAvgPool1D() | x(1, 2, 3)
nn.GlobalAvgPool2D() | x(1, 2, 2, 2)
nn.GlobalAvgPool3D() | x(1, 2, 1, 2, 2)
nn.ReflectionPad2D(1) | x(1, 1, 2, 3)
holding(nn.Sequential(), nn.Dense(2), nn.Dense(3), nn.Dense(1))[:2] | x(2, 3)
holding(nn.HybridSequential(), nn.Conv1D(2, 2), nn.LayerNorm(), nn.Dense(2)) | x(2, 1, 4)
holding(extra.Concurrent(1), nn.Dense(2), extra.Identity()) | x(2, 3)
holding(extra.HybridConcurrent(), nn.Dense(2), extra.Identity()) | x(2, 3)
extra.SyncBatchNorm(num_devices=1, use_global_stats=True) | x(2, 2, 1, 2)
extra.PixelShuffle1D(2) | x(1, 4, 2)
extra.PixelShuffle2D((2, 3)) | x(1, 12, 2, 2)
extra.PixelShuffle3D((2, 3, 2)) | x(1, 24, 1, 2, 1)
unrolled(cells.LSTMPCell(2, 1)) | x(2, 2, 2)
unrolled(cells.Conv1DRNNCell((1, 5), 1, 2, 3, 1, 2, 2)) | x(1, 2, 1, 5)
unrolled(cells.Conv2DLSTMCell((1, 2, 2), 1, (2, 1), (1, 3))) | x(1, 2, 1, 2, 2)
unrolled(cells.Conv3DGRUCell((1, 1, 2, 1), 2, 1, 1, activation="softsign")) | x(1, 2, 1, 1, 2, 1)
loss.L2Loss() | x(2, 3), x(6)
loss.L2Loss(3, 1) | x(2, 3), x(2, 3), u(2, 1)
loss.L1Loss(2) | x(3), x(3, 1)
loss.HuberLoss(0.7) | x(2, 4), x(2, 4)
loss.HingeLoss(0.5) | x(2, 3), ints(2, 2, 3) * 2 - 1
loss.SquaredHingeLoss() | x(2, 3), ints(2, 2, 3) * 2 - 1
loss.LogisticLoss() | x(2, 3), ints(2, 2, 3) * 2 - 1
loss.LogisticLoss(label_format="binary") | x(2, 3) * 20, ints(2, 2, 3)
loss.SigmoidBCELoss() | x(2, 3), u(2, 3)
loss.SigmoidBCELoss() | x(2, 3), u(2, 3), None, u(1, 3)
loss.SigmoidBCELoss(True, 2) | u(2, 3), u(2, 3), u(2, 1), u(1, 3)
loss.SoftmaxCELoss() | x(2, 3), ints(3, 2), u(2, 1)
loss.SoftmaxCELoss(1, from_logits=True) | x(2, 3, 2), ints(3, 2, 2)
loss.SoftmaxCELoss(sparse_label=False) | x(2, 3), u(2, 3)
loss.KLDivLoss() | x(2, 3), u(2, 3)
loss.KLDivLoss(False, 0) | x(2, 3), u(2, 3)
loss.KLDivLoss(False, 1, 2) | x(2, 3, 2), u(2, 3, 2), u(2, 1, 1)
loss.CTCLoss() | x(2, 4, 3), ints(2, 2, 2)
loss.CTCLoss("TNC", "TN", 2) | x(4, 2, 3), ints(2, 2, 2), ints(2, 2) + 3, ints(2, 2) + 1
loss.TripletLoss(2) | x(3, 2), x(3, 2), x(3, 2)
loss.PoissonNLLLoss() | x(2, 3), ints(4, 2, 3)
loss.PoissonNLLLoss(2, False, compute_full=True) | u(2, 3), ints(4, 2, 3) + 1
loss.CosineEmbeddingLoss(margin=-0.2) | x(6, 3), x(6, 3), ints(3, 6) - 1
loss.CosineEmbeddingLoss(2, margin=-1) | x(6, 3), x(6, 3), ints(3, 6) - 1, u(6, 1)
loss.SDMLLoss() | x(3, 2), x(3, 2)
""".strip().splitlines()

MODELS = """
alexnet densenet121 densenet161 densenet169 densenet201 inceptionv3 squeezenet1.0 squeezenet1.1
mobilenet1.0 mobilenet0.75 mobilenet0.5 mobilenet0.25
mobilenetv2_1.0 mobilenetv2_0.75 mobilenetv2_0.5 mobilenetv2_0.25
resnet18_v1 resnet34_v1 resnet50_v1 resnet101_v1 resnet152_v1
resnet18_v2 resnet34_v2 resnet50_v2 resnet101_v2 resnet152_v2
vgg11 vgg13 vgg16 vgg19 vgg11_bn vgg13_bn vgg16_bn vgg19_bn
""".split()  # noqa: SIM905


def holding(container, *blocks):
    container.add(*blocks)
    return container


def unrolled(mx, cell):
    block = mx.gluon.nn.Lambda(lambda x: cell.unroll(2, x, merge_outputs=True)[0])
    block.cell = cell
    return block


def build(mx, case):
    """The block and the inputs of a line of `LAYERS`."""
    random = np.random.RandomState(0)
    names = {
        "nn": mx.gluon.nn,
        "loss": mx.gluon.loss,
        "extra": mx.gluon.contrib.nn,
        "cells": mx.gluon.contrib.rnn,
        "holding": holding,
        "unrolled": lambda cell: unrolled(mx, cell),
        "x": lambda *shape: mx.nd.array(random.normal(size=shape)),
        "u": lambda *shape: mx.nd.array(random.uniform(0.1, 0.9, shape)),
        "ints": lambda bound, *shape: mx.nd.array(random.randint(bound, size=shape)),
    }
    with mx.name.NameManager():
        block, inputs = eval(case.replace(" | ", ", [") + "]", names)
    return block, inputs


def fill(mx, block):
    random = np.random.RandomState(1)
    for name, parameter in sorted(block.collect_params().items()):
        values = random.uniform(0.5 if name.endswith("var") else -1, 1, parameter.shape)
        parameter.set_data(mx.nd.array(values, dtype=parameter.dtype))


def layout(block):
    """Each parameter's name in a file, full name, shape and grad_req."""
    found = block._collect_params_with_prefix().items()
    return [[key, each.name, list(each.shape), each.grad_req] for key, each in found]


def outcome(mx, case, hybridized=False):
    """The parameters' layout, and the arrays of a training step and of a prediction after it."""
    block, inputs = build(mx, case)
    block.initialize()
    block.hybridize(hybridized)

    def run():
        outputs = block(*inputs)
        return outputs if isinstance(outputs, list) else [outputs]

    run()
    fill(mx, block)
    if "compute_full" in case:  # MXNet cannot record it
        return [], [run()[0].asnumpy()]
    inputs[0].attach_grad("null" if "nn.Embedding" in case else "write")
    with mx.autograd.record():
        outputs = run()
    heads = [mx.nd.arange(1, y.size + 1, dtype=y.dtype).reshape(y.shape) for y in outputs]
    mx.autograd.backward(outputs, heads)
    learned = [each for each in block.collect_params().values() if each.grad_req != "null"]
    gradients = [] if "nn.Embedding" in case else [inputs[0].grad]
    arrays = [*outputs, *gradients, *(each.grad() for each in learned), *run()]
    return layout(block), [array.asnumpy() for array in arrays]


def architecture(mx, name):
    """A network's parameters, and its operators with their connections. Nothing is computed."""
    with mx.name.NameManager():
        network = mx.gluon.model_zoo.vision.get_model(name, classes=7)
    size = 299 if name == "inceptionv3" else 224
    network.infer_shape(mx.nd.zeros((1, 3, size, size)))
    settings = """act_type a_max dim eps fix_gamma global_pool kernel momentum no_bias num_group
        p pad pool_type pooling_convention stride""".split()  # noqa: SIM905
    operators = [
        [
            node["op"],
            [source for source, *_ in node["inputs"]],
            [node.get("attrs", {}).get(key) for key in settings],
        ]
        for node in json.loads(network(mx.sym.var("data")).tojson())["nodes"]
    ]
    return {"parameters": layout(network), "operators": operators}


def digests(parts):
    return {key: hashlib.sha1(json.dumps(parts[key]).encode()).hexdigest()[:12] for key in parts}


def small_network(mx):
    """Has nested scopes, a shared layer, a constant, running statistics and two outputs."""
    nn = mx.gluon.nn

    class Network(nn.HybridBlock):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            with self.name_scope():
                self.body = nn.HybridSequential()
                with self.body.name_scope():
                    self.body.add(nn.Conv2D(2, 2), nn.BatchNorm(), nn.Dense(3, "tanh"))
                self.first = nn.Dense(3, prefix="head_")
                self.second = nn.Dense(3, params=self.first.params)
                self.offset = self.params.get_constant("offset", [[1, 2, 3]])
                self.gain = self.params.get("gain", shape=(0, 0), allow_deferred_init=True)

        def hybrid_forward(self, F, x, offset, gain):
            hidden = self.first(self.body(x))
            return F.broadcast_add(self.second(hidden), offset), hidden * gain

    network = Network(prefix="net_")
    return network, mx.nd.arange(18).reshape((2, 1, 3, 3)) / 9
