"""Gradients of indexing with infinities, NaN and repeated indices.

Each expression only moves elements of `x`, so the gradient of an element is the sum of the output
gradients at the places where it ends up, whatever the values are. PyTorch 2.13 agrees, except that
it also gives a gradient to an assigned value that a repeated index overwrites.
"""

import numpy
import pytest

from plait import autograd, nd, np

SHAPE = (3, 4)
VALUES = [numpy.inf, -numpy.inf, numpy.nan, 1, -2, 3]

KEYS = ["1", ":, 1::2", "[0, 0, 2]", "[1, -2], [3, -1]", ":, [[0], [0]]", "mask", "mask[:, 0]"]
EXPRESSIONS = [
    *((face, f"x[{key}]") for face in (nd, np) for key in KEYS),
    *((face, f"put(x, numpy.s_[{key}], 0)") for face in (nd, np) for key in KEYS),
    *((face, f"put(x, numpy.s_[{key}], x[0, :1])") for face in (nd, np) for key in KEYS),
    *((face, "put(x, [0, 2, 0], x)") for face in (nd, np)),
    (nd, "nd.take(x, nd.array([2, 2, 9, -1]))"),
    (nd, "nd.take(x, nd.array([5, 1, -3]), 1, 'wrap')"),
    (nd, "nd.Embedding(nd.array([[0, 0], [2, 0]]), x)"),
    (nd, "nd.pick(x, nd.array([0, 3, 7]))"),
    (nd, "nd.gather(x, 0, nd.array([[0, 1], [0, 2]]))"),
    (nd, "nd.gather_nd(x, nd.array([[0, 0, 2], [1, 1, 3]]))"),
    (nd, "nd.scatter_nd(x, nd.array([[1, 3, 1]]), (4, 4))"),
    (nd, "nd.contrib.boolean_mask(x, nd.array([1, 0, 1]))"),
    (nd, "nd.SequenceMask(x, nd.array([0, 1, 2, 3]), True)"),
    (nd, "nd.SequenceLast(x, nd.array([1, 1, 2, 3]), True)"),
    (nd, "nd.SequenceReverse(x, nd.array([0, 1, 2, 3]), True)"),
    (np, "np.take(x, np.array([0, 0, -1]))"),
    (np, "np.take_along_axis(x, np.array([[0, 0], [1, 3], [2, 2]]), 1)"),
]


def put(x, key, value):
    y = x.copy()
    y[key] = value
    return y


def evaluate(expression, x):
    mask = numpy.arange(12).reshape(SHAPE) % 3 == 1
    return eval(expression, {**globals(), "x": x, "mask": mask})


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    ("face", "expression"), EXPRESSIONS, ids=lambda each: getattr(each, "__name__", each)
)
def test_an_element_gets_only_the_output_gradients_of_its_copies(face, expression, dtype, rng):
    numbered = face.array(numpy.arange(1, 13).reshape(SHAPE), dtype=dtype)
    sources = evaluate(expression, numbered).asnumpy().astype(int)  # 0 stands for a constant
    for _ in range(4):
        x = face.array(rng.choice(VALUES, SHAPE), dtype=dtype)
        x.attach_grad()
        with autograd.record():
            y = evaluate(expression, x)
        head, expected = rng.choice(VALUES, y.shape), numpy.zeros(13)
        y.backward(face.array(head, dtype=dtype))
        with numpy.errstate(invalid="ignore"):
            numpy.add.at(expected, sources, head)
        numpy.testing.assert_array_equal(x.grad.asnumpy(), expected[1:].reshape(SHAPE))
