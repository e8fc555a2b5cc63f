"""Trains and exports the detector that the example `centernet.py` loads. Run it with MXNet."""

from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn


class CenterNet(nn.HybridBlock):
    def __init__(self):
        super().__init__(prefix="")
        self.body = nn.HybridSequential()
        for stride in (2, 2, 1):
            self.body.add(nn.Conv2D(8, 3, stride, 1), nn.BatchNorm(), nn.Activation("relu"))
        self.body.add(nn.Conv2DTranspose(8, 4, 2, 1), nn.Activation("relu"))
        self.heatmap, self.size, self.offset = (nn.Conv2D(2, 1) for _ in range(3))

    def hybrid_forward(self, F, images):
        features = self.body(images * 2 - 1)
        return F.sigmoid(self.heatmap(features) - 3), self.size(features) + 7, self.offset(features)


def scenes(rng, count):
    """Images with a box of each class, and the targets at half their resolution."""
    images = np.zeros((count, 3, 32, 32))
    heat, size, offset, mask = (np.zeros((count, 2, 16, 16)) for _ in range(4))
    rows, columns = np.mgrid[:16, :16]
    for at, kind in np.ndindex(count, 2):
        extent, corner = rng.integers(5, 10, 2), rng.integers(0, 23, 2)
        (left, top), (right, bottom) = corner, corner + extent
        images[at, kind, top:bottom, left:right] = 1
        centre = (corner + extent / 2) / 2
        x, y = centre.astype(int)
        heat[at, kind] = np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 2)
        near = np.s_[at, :, y - 1 : y + 2, x - 1 : x + 2]
        size[near], mask[near] = extent[:, None, None], 1
        offset[near] = (centre[:, None, None] - np.stack([columns, rows]))[near[1:]]
    return map(nd.array, (images, heat, size, offset, mask))


mx.random.seed(0)
rng, net = np.random.default_rng(0), CenterNet()
net.initialize(mx.init.Xavier())
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.02})
for step in range(500):
    images, heat, size, offset, mask = scenes(rng, 8)
    trainer.set_learning_rate(0.02 * (1 - step / 500))
    with autograd.record():
        found = net(images)
        boxes = mask * (nd.square(found[1] - size) + nd.square(found[2] - offset))
        loss = gluon.loss.SigmoidBCELoss(from_sigmoid=True)(found[0], heat) + boxes.mean() / 4
    loss.backward()
    trainer.step(8)
net.export(str(Path(__file__).parents[3] / "examples/from_mxnet/centernet"))
