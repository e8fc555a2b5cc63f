"""A user's file. `make lint` checks it strictly, so an ignore that is not needed fails too."""

from typing import TYPE_CHECKING, assert_type

import plait as mx
from plait import nd, np, npx
from plait.np import float32, tril, zeros

x = nd.ones((3, 3))
assert_type(x.sum(axis=0), nd.NDArray)
assert_type(1 - x[0] @ x.T > 2, nd.NDArray)
assert_type(nd.Concat(x, x, dim=0), nd.NDArray)
assert_type(nd.linalg.det(nd.contrib.isnan(mx.random.uniform(0, 1, (2, 2)))), nd.NDArray)
values, positions = nd.topk(x, k=2, ret_typ="both")
x.attach_grad()
x += nd.random.normal(shape=x.shape)

y = zeros((2, 2), float32)
assert_type(np.exp(y).sum(axis=0), np.ndarray)
np.add.at(y, [0], np.maximum.reduce(np.pad(y, 0)))
npx.relu(tril(y).clip(0, 1))
with np.errstate(all="ignore"):
    np.testing.assert_equal(np.polyder(y.view(np.intc).flat[:]).tobytes(), bytes(24))

if TYPE_CHECKING:
    nd.topk(x, count=2)  # type: ignore[call-arg]
    nd.relu([1, 2])  # type: ignore[arg-type]
    nd.tpok(x)  # type: ignore[attr-defined]
    x.sum(dim=0)  # type: ignore[call-arg]
    y.summ()  # type: ignore[attr-defined]
    np.polyderr(y)  # type: ignore[attr-defined]
