"""Backward through a loop of slices, lookups or row assignments does work linear in the data."""

import math

import pytest

from plait import autograd, nd, np
from plait.engine._trace import tracing

# Each is the body of a loop over `i`. `x` is a variable, and `y` starts as a copy of it.
BOTH_FACES = [
    "total = total + x[i].sum()",
    "total = total + x[:, i].sum()",
    "total = total + x[i][1].sum() + x[i, 1].sum()",
    "total = total + x.reshape(-1)[i].sum()",
    "total = total + x[None][0][i].sum()",
    "total = total + x[[i]].sum() + x[:, [i, i]].sum()",
    "total = total + y[0].sum(); y = y[1:]",
    "y[i] = x[i] * 2",
    "y[:, i] = x[0]",
    "y[i] = 0",
    "y[i] += y[i - 1]",
    "y[:, i] *= x[i]",
    "y[[i, i]] = x[i]",
    "y[[i]] += x[i]",
    "y.reshape(-1)[i] = x[i, i]; total = total + y[i].sum()",
]
LOOPS = [
    *((face, body) for face in (nd, np) for body in BOTH_FACES),
    (nd, "total = total + nd.slice_axis(x, 1, i, i + 1).sum() + nd.slice(x, i, i + 1).sum()"),
    (nd, "total = total + nd.take(x, nd.array([i])).sum() + nd.Embedding(nd.array([i]), x).sum()"),
    (nd, "total = total + nd.pick(x, nd.full(len(x), i)).sum() + nd.diag(x, i).sum()"),
    (nd, "total = total + nd.gather_nd(x, nd.array([[i]])).sum()"),
    (np, "total = total + x.as_nd_ndarray()[i].sum().as_np_ndarray()"),
    (np, "total = total + x.T[i].sum() + np.flip(x)[i].sum() + x.diagonal(i).sum()"),
    (np, "total = total + np.take(x, np.array([i])).sum() + np.take(x.T, np.array([i]), 0).sum()"),
]


def elements_touched(task):
    """At most. An operator that takes indices touches only as much as it has values or results."""
    sizes = [math.prod(access.shape) for access in task.accesses]
    if task.name in ("index", "index assignment", "add_points"):
        return sum(size for size in sizes if size < max(sizes))
    return 0 if task.name == "empty" else sum(sizes)


def backward_work(face, body, size, dtype):
    x = face.ones((size, size), dtype=dtype)
    x.attach_grad()
    with autograd.record():
        scope = {"nd": nd, "np": np, "x": x, "y": x * 1, "total": 0}
        exec(f"for i in range({size}): {body}", scope)
        total = scope["total"] + scope["y"].sum()
    with tracing() as trace:
        total.backward()
    return sum(map(elements_touched, trace.tasks()))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("face", "body"), LOOPS, ids=lambda each: getattr(each, "__name__", each))
def test_the_work_for_each_element_does_not_grow(face, body, dtype):
    small, large = (backward_work(face, body, size, dtype) / size**2 for size in (8, 32))
    assert 1 <= large <= 1.1 * small


def test_a_loop_over_whole_arrays_is_caught():
    body = "total = total + (x * 2)[i].sum()"
    small, large = (backward_work(nd, body, size, "float32") / size**2 for size in (8, 32))
    assert large > 2 * small
