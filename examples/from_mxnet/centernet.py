"""Find boxes with a CenterNet that MXNet trained and exported: `plait run centernet.py`."""

import os
from collections import namedtuple

import mxnet as mx
from mxnet import nd

Batch = namedtuple("Batch", ["data"])
CLASSES = ["red", "green"]
STRIDE = 2


def decode(heatmap, size, offset, k=2):
    """The classes, scores and corners of each image's k highest peaks."""
    batch, _, height, width = heatmap.shape
    peaks = nd.Pooling(heatmap, kernel=(3, 3), pad=(1, 1), pool_type="max") == heatmap
    scores, indices = nd.topk((heatmap * peaks).reshape((0, -1)), k=k, ret_typ="both")
    classes, cells = nd.floor(indices / (height * width)), indices % (height * width)
    ys, xs = nd.floor(cells / width), cells % width
    where = nd.stack(nd.arange(batch, repeat=k).reshape((batch, k)), ys, xs)
    sizes = nd.gather_nd(size.transpose((0, 2, 3, 1)), where)
    offsets = nd.gather_nd(offset.transpose((0, 2, 3, 1)), where)
    centres = (nd.stack(xs, ys, axis=-1) + offsets) * STRIDE
    return classes, scores, nd.concat(centres - sizes / 2, centres + sizes / 2, dim=-1)


images = nd.zeros((2, 3, 32, 32))
images[0, 0, 4:12, 6:12] = images[0, 1, 18:24, 15:24] = 1
images[1, 0, 20:27, 3:10] = images[1, 1, 5:14, 20:26] = 1

prefix = os.path.join(os.path.dirname(os.path.abspath(__file__)), "centernet")
sym, arg_params, aux_params = mx.model.load_checkpoint(prefix, 0)
mod = mx.mod.Module(symbol=sym, context=mx.cpu(), label_names=None)
mod.bind(for_training=False, data_shapes=[("data", images.shape)])
mod.set_params(arg_params, aux_params)
mod.forward(Batch([images]))

classes, scores, boxes = (each.asnumpy() for each in decode(*mod.get_outputs()))
for i in range(len(images)):
    for kind, score, box in zip(classes[i], scores[i], boxes[i], strict=True):
        corners = " ".join(f"{each:.1f}" for each in box)
        print(f"image {i}: {CLASSES[int(kind)]} {score:.2f} at {corners}")
