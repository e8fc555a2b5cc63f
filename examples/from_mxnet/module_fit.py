"""Train a symbol with `Module.fit`, then resume from its checkpoint: `plait run module_fit.py`."""

import tempfile

import mxnet as mx
import numpy as np

# Noisy images of a horizontal or a vertical bar.
rng = np.random.RandomState(0)
labels = rng.randint(2, size=320)
images = rng.normal(0, 0.5, (320, 1, 8, 8))
for image, label in zip(images, labels, strict=True):
    (image[0].T if label else image[0])[rng.randint(8)] += 1
train_iter = mx.io.NDArrayIter(images[:256], labels[:256], batch_size=32)
val_iter = mx.io.NDArrayIter(images[256:], labels[256:], batch_size=32)

net = mx.sym.Variable("data")
net = mx.sym.Convolution(data=net, kernel=(3, 3), num_filter=8, name="conv")
net = mx.sym.BatchNorm(data=net, name="bn")
net = mx.sym.Activation(data=net, act_type="relu")
net = mx.sym.Pooling(data=net, pool_type="avg", kernel=(6, 6))
net = mx.sym.FullyConnected(data=mx.sym.Flatten(net), num_hidden=2, name="fc")
net = mx.sym.SoftmaxOutput(data=net, name="softmax")

# The weights start from NumPy's numbers, so that MXNet and Plait print the same.
shapes, _, _ = net.infer_shape(data=(32, 1, 8, 8))
weights = {
    name: mx.nd.array(rng.normal(0, 0.3, shape))
    for name, shape in zip(net.list_arguments(), shapes, strict=True)
    if name.endswith("weight")
}


def report(param):
    scores = ", ".join(f"{name} {value:.2f}" for name, value in param.eval_metric.get_name_value())
    print(f"epoch {param.epoch}: {scores}")


with tempfile.TemporaryDirectory() as folder:
    settings = {
        "eval_data": val_iter,
        "eval_metric": ["acc", "ce"],
        "optimizer": "sgd",
        "optimizer_params": {"learning_rate": 0.3, "momentum": 0.9},
        "batch_end_callback": mx.callback.Speedometer(32, 4),
        "epoch_end_callback": mx.callback.do_checkpoint(folder + "/bars"),
        "eval_end_callback": report,
    }
    mod = mx.mod.Module(symbol=net, context=mx.cpu())
    mod.fit(train_iter, arg_params=weights, allow_missing=True, num_epoch=3, **settings)

    mod = mx.mod.Module.load(folder + "/bars", 3)
    mod.fit(train_iter, begin_epoch=3, num_epoch=5, **settings)

print("predicted", mod.predict(val_iter).asnumpy().argmax(axis=1)[:12], "for", labels[256:268])
