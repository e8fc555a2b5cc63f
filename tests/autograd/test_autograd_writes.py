"""Writes to arrays during and after recording."""

import operator

import pytest
from autograd.test_autograd import variable
from checks import assert_holds, raises

from plait import autograd, engine, nd

WRITES = {
    "assign": lambda array: operator.setitem(array, 0, 10),
    "add": lambda array: operator.iadd(array.detach().reshape(-1), 1),
    "zeros": lambda array: nd.zeros(2, out=array),
    "copyto": lambda array: nd.ones(2).copyto(array),
    "index assignment": lambda array: operator.setitem(array, [1], 10),
    "a pushed closure": lambda array: engine.push(len, writes=[array]),
}


@pytest.mark.parametrize("writer", WRITES)
def test_an_overwritten_value_is_refused_before_any_gradient_changes(writer, either_path):
    x, other = variable([3, 4]), variable([1, 1])
    with autograd.record():
        exponential = nd.exp(other)
        y, z = x * x + other, exponential + x
    WRITES[writer](x)
    WRITES[writer](exponential)
    with raises(RuntimeError, "multiply needs its input of shape (2,)", f"but {writer} has"):
        y.backward()
    with raises(RuntimeError, "exp needs its result"):
        z.backward()
    assert_holds(other.grad, [0, 0])


def test_a_value_that_the_pass_does_not_need_may_be_overwritten():
    x, scale, frozen = variable([3]), nd.array([5]), variable([1], "null")
    with autograd.record():
        y = x * scale + nd.exp(frozen) * 2 + frozen * frozen
    x[:] = frozen[:] = 10
    y.backward()
    assert x.grad.item() == 5


@pytest.mark.parametrize("writer", sorted(WRITES.keys() - {"a pushed closure", "add"}))
def test_a_tracked_array_is_not_written_while_recording(writer):
    x = variable([1, 2])
    with autograd.record():
        y = x * 1
        for array in (x, y):
            with raises(RuntimeError, writer, "cannot be changed in place"):
                WRITES[writer](array)
            with raises(RuntimeError, "`x = x + y`"):
                array += 1
            assert_holds(array, [1, 2])


@pytest.mark.parametrize(
    "write",
    [
        lambda y, x: operator.setitem(y, slice(None), x * 3),
        lambda y, x: operator.setitem(y, ..., x * 3),
        lambda y, x: nd.multiply(x, 3, out=y),
        lambda y, x: (x * 3).copyto(y),
    ],
)
def test_a_whole_new_value_for_a_fresh_array_is_differentiated(write):
    x, y = variable([[1, 2]]), nd.zeros((1, 2))
    with autograd.record():
        y[0] = 7
        y += 1
        write(y, x)
        z = y * y
    z.backward()
    assert_holds(x.grad, [[18, 36]])


@pytest.mark.parametrize(
    "write",
    [
        lambda y, x: operator.setitem(y, 0, x),
        lambda y, x: operator.setitem(y[:1], 0, x),
        lambda y, x: operator.setitem(y, slice(None, None, -1), x),
        lambda y, x: operator.setitem(y, [0, 1], x),
        lambda y, x: operator.setitem(y[1], slice(None), x),
        lambda y, x: nd.exp(x, out=y[0]),
        operator.iadd,
    ],
)
def test_a_write_that_would_lose_a_gradient_is_refused(write):
    x, y = variable([1, 2]), nd.zeros((2, 2))
    with autograd.record(), raises(RuntimeError, "while recording"):
        write(y, x)
    assert_holds(y, [[0, 0], [0, 0]])


@pytest.mark.parametrize(
    "write",
    [
        lambda y, x: nd.exp(x, out=y[0]),
        lambda y, x: operator.setitem(y.reshape(2), slice(None), x),
        lambda y, x: x.copyto(y.detach()[0]),
    ],
)
def test_so_is_one_through_a_view_of_the_whole(write):
    """Only the view would join the graph, and `y` would hold the value as a constant."""
    x, y = variable([1, 2]), nd.zeros((1, 2))
    with autograd.record(), raises(RuntimeError, "shares its elements"):
        write(y, x)
    assert_holds(y, [[0, 0]])
