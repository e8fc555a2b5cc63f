"""Cases for gluon.rnn and mxnet.np that run on MXNet and on Plait.

Run this file with MXNet's Python to record them, and what the language model prints.
"""

import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy

RECORDING = Path(__file__).with_name("recurrent.json")
EXAMPLE = Path(__file__).parents[2] / "examples/from_mxnet/language_model.py"

# Each block gets inputs of shape (2, 3, 2). Only Plait trains an LSTM that has a projection.
LAYERS = [
    "RNN(2)",
    "RNN(1, 2, 'tanh', 'NTC', bidirectional=True)",
    "LSTM(1, 2, input_size=2)",
    "LSTM(1, layout='NTC', bidirectional=True)",
    "LSTM(2, projection_size=1, bidirectional=True)",
    "GRU(2, layout='NTC')",
]
CELLS = [
    "RNNCell(2, 'softsign')",
    "LSTMCell(1)",
    "LSTMCell(1, activation='relu', recurrent_activation='tanh')",
    "GRUCell(1, input_size=2)",
    "ResidualCell(GRUCell(2))",
    "ZoneoutCell(RNNCell(1))",
    "BidirectionalCell(RNNCell(1), LSTMCell(1))",
    "stack(SequentialRNNCell(), GRUCell(1), DropoutCell(0), ResidualCell(RNNCell(1)))",
    "stack(HybridSequentialRNNCell(), RNNCell(1), BidirectionalCell(RNNCell(1), RNNCell(1)))",
]

# `f` is [1, 2] in float32, `i` in int32 and `d` in float64.
NUMPY = """
    np.array([1, 2]); np.array(3); np.array([True]); np.array(numpy.arange(2)); np.array(i)
    np.array(numpy.ones(2)); np.array([f[0], f[1]]); np.array([1], 'int8', mx.cpu(1))
    np.arange(3); np.arange(1, 2, 0.5, ctx=mx.cpu(1)); np.arange(2, dtype='int32')
    np.zeros((0, 2)); np.zeros(1, float); np.ones(1, dtype=None, ctx=mx.cpu(1)); np.zeros_like(i)
    np.full(2, 1); np.full(2, True); np.full(2, i); np.eye(2); np.identity(1, ctx=mx.cpu(1))
    np.linspace(0, 1, 3); np.linspace(0, 1, 3, dtype='float64'); np.indices((1, 2)); np.hanning(3)
    np.ones_like(f); f.as_in_ctx(mx.cpu(1)); f.copyto(mx.cpu(1))
    i / i; i / 2; i + f; i * 2; f + d; 1 - f; f**i; -f; f * numpy.float64(2); f > 1; (f > 1) * f
    i.mean(); f.sum(); d.sum(); (f > 1).sum(); (f > 1).mean(); f.argmax(); f.std(); f.any()
    f.astype('float64'); f.astype(np.int32); f.reshape(-1, 1).T; np.dot(f, f); np.linalg.norm(f)
    f[0]; f[f - 1]; f[[1.0, 0.0]]; f[np.array(1)]; f[f > 1]; np.eye(2)[range(2), f - 1]
    np.take(f, f - 1); f.take(f - 1); np.delete(f, np.array([0])); np.where(f > 1, 1, 0)
    np.exp(1); np.add(1, 2); np.concatenate([f, f]); np.split(f, 2); np.nonzero(f); np.product(f)
    np.random.uniform(2, 2); np.random.uniform(1, 1, 2, 'float16'); np.random.randint(0, 1, (2,))
    np.random.normal(size=2, ctx=mx.cpu(1)) * 0 + 1; np.random.rand(2) < 2; np.random.choice(1, 2)
    np.random.gamma(1, 1, (1,), dtype='float64') * 0; npx.random.bernoulli(1.0, size=(2,))
    npx.sigmoid(np.array([1, 2])); npx.one_hot(f, 3); npx.nonzero(f); npx.arange_like(f)
    npx.multibox_prior(np.ones((1, 1, 1, 1))); npx.cast(f, 'float64'); npx.relu(f)[f - 1]
    npx.reshape(np.ones((2, 1, 2, 1)), (-2, -3, -5)); npx.reshape(np.ones((4, 1)), (-6, 2, -1, -4))
    npx.reshape(np.ones((1, 2, 2)), (-4, -5), reverse=True); mx.nd.ones(2).as_np_ndarray()[f - 1]
"""
NUMPY = [case.strip() for line in NUMPY.strip().splitlines() for case in line.split(";")]


def stack(container, *cells):
    for cell in cells:
        container.add(cell)
    return container


def flat(value):
    return [x for item in value for x in flat(item)] if isinstance(value, list | tuple) else [value]


def form(value):
    return [form(item) for item in value] if isinstance(value, list | tuple) else list(value.shape)


def values_for(text, shape):
    return numpy.random.RandomState(zlib.crc32(text.encode())).uniform(-1, 1, shape)


def build(mx, case):
    with mx.name.NameManager():
        return eval(case, {"stack": stack, **vars(mx.gluon.rnn)})


def calls_of(mx, block, x):
    if not hasattr(block, "unroll"):
        batch = x.shape[0 if "NTC" in repr(block) else 1]
        return [block(x), block(x, [state + 0.5 for state in block.begin_state(batch)])]
    states = [state + 0.5 for state in block.begin_state(batch_size=2, func=mx.nd.zeros)]
    return [
        block.unroll(3, x),
        block.unroll(2, x, layout="TNC", merge_outputs=True),
        block.unroll(3, x, states, "NTC", True, mx.nd.array([3, 1])),
        block.unroll(2, list(x), None, "TNC", None, mx.nd.array([1, 2, 1])),
        block.unroll(3, x, None, "NTC", False, mx.nd.array([2, 3])),
    ]


def run_block(mx, case, hybridize=False):
    block, x = build(mx, case), mx.nd.array(values_for(case, (2, 3, 2)))
    text = " ".join(repr(block).split())
    block.initialize()
    block.hybridize(hybridize)
    calls_of(mx, block, x)
    parameters = block._collect_params_with_prefix()
    for name, parameter in parameters.items():
        parameter.set_data(mx.nd.array(values_for(name, parameter.shape)))
    x.attach_grad()
    with mx.autograd.pause() if "projection" in case else mx.autograd.record():
        results = calls_of(mx, block, x)
        total = sum((each * each).sum() for each in flat(results))
    arrays = flat(results)
    if "projection" not in case:
        total.backward()
        arrays += [x.grad, *(parameter.grad() for parameter in parameters.values())]
    return {
        "text": text,
        "parameters": {path: [p.name, list(p.shape)] for path, p in parameters.items()},
        "states": [list(info["shape"]) for info in block.state_info(5)],
        "form": form(results),
        "values": [float(f"{v:.6g}") for each in arrays for v in each.asnumpy().ravel()],
    }


def run_numpy(mx, case):
    f = mx.np.array([1, 2])
    arrays = {"f": f, "i": f.astype("int32"), "d": f.astype("float64")}
    results = flat(eval(case, {"mx": mx, "np": mx.np, "npx": mx.npx, "numpy": numpy, **arrays}))
    return [
        [str(x.dtype), str(x.ctx), list(x.shape), x.asnumpy().astype(float).round(4).tolist()]
        if type(x) is mx.np.ndarray
        else float(x)
        for x in results
    ]


def text_of(mx):
    f = mx.np.array([1, 2])
    arrays = f, f.sum(), f > 1, f.argmax(), f.astype("float64"), mx.np.zeros((0, 2)), mx.np.eye(2)
    return [[repr(x), str(x)] for x in arrays]


if __name__ == "__main__":
    import mxnet

    assert mxnet.__version__ == "1.9.1"
    entries = {case: run_block(mxnet, case) for case in LAYERS + CELLS}
    entries["example"] = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    mxnet.npx.set_np()
    entries["numpy"] = {case: run_numpy(mxnet, case) for case in NUMPY}
    entries["text"] = text_of(mxnet)
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in entries.items())
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")
