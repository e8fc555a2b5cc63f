"""Steps with gradients that the user writes."""

import gc
import weakref

import pytest
from autograd.test_autograd import variable
from checks import assert_holds, raises

from plait import autograd, nd


class Exp(autograd.Function):
    def forward(self, x):
        assert not autograd.is_recording()
        y = nd.exp(x)
        self.save_for_backward(y)
        return y

    def backward(self, head):
        (y,) = self.saved_tensors
        head *= y
        return head


def returning(forward, backward):
    return type("Custom", (autograd.Function,), {"forward": forward, "backward": backward})()


def test_it_takes_part_in_a_graph_and_may_change_its_head():
    x, y = variable([0, 1]), variable([0, 0])
    with autograd.record():
        z = (Exp()(x) + y) * 2
    z.backward()
    assert_holds(x.grad, z.asnumpy())
    assert_holds(y.grad, [2, 2])


def test_several_inputs_and_results():
    heads = []

    def backward(self, *given):
        heads.extend(head.tolist() for head in given)
        return None, None, given[0] * 5

    x, y = variable([1]), variable([2])
    x.grad[:] = 9
    with autograd.record():
        same, _ = returning(lambda self, k, a, b: (a, b * k), backward)(3, x, y)
    assert same is not x
    same.backward()
    assert (heads, x.grad.item(), y.grad.item()) == ([[1], [0]], 0, 5)


def test_outside_recording_it_is_only_forward():
    function, x = Exp(), variable([0])
    assert function(function(x) - 1).item() == 1


@pytest.mark.parametrize(
    ("returned", "fragment"),
    [
        (lambda head: (head, head), "2 gradients for 1 inputs"),
        (lambda head: head[:1], "shape (1,) for input 0, which has shape (2,)"),
        (lambda head: head.asnumpy(), "must return arrays, not ndarray"),
    ],
)
def test_a_wrong_backward_is_named(returned, fragment):
    with autograd.record():
        y = returning(lambda self, x: x, lambda self, head: returned(head))(variable([1, 2]))
    with raises(RuntimeError, "Custom.backward", fragment):
        y.backward()


def test_what_would_give_a_wrong_gradient_is_refused():
    x, function = variable([1]), Exp()
    with autograd.record():
        y = function(x)
        with raises(RuntimeError, "Exp", "one recorded call"):
            function(x)
        (first,) = autograd.grad(y, x, create_graph=True)
    assert_holds(first, y.asnumpy())
    with raises(RuntimeError, "Exp.backward cannot be differentiated"):
        first.backward()
    y[:] = 0
    with raises(RuntimeError, "Exp needs its result", "assign"):
        y.backward()


def test_a_cycle_through_the_graph_is_collected():
    function = Exp()
    with autograd.record():
        function.result = function(variable([1]))
    function = weakref.ref(function)
    gc.collect()
    assert function() is None


def test_a_backward_that_overwrites_what_an_older_step_needs_is_caught():
    def forward(self, x):
        self.save_for_backward(x)
        return x * x

    def backward(self, head):
        (x,) = self.saved_tensors
        x *= 2 * head
        return x

    x = variable([1])
    with autograd.record():
        y = returning(forward, backward)(nd.exp(x))
    with raises(RuntimeError, "exp needs its result", "multiply"):
        y.backward()
    assert x.grad.item() == 0


def test_a_backward_that_uses_up_the_rest_of_the_graph_is_caught():
    def backward(self, head):
        doubled.backward(head)
        return head

    with autograd.record():
        doubled = variable([1]) * 2
        y = returning(lambda self, x: x, backward)(doubled)
    with raises(RuntimeError, "used up the graph, at multiply"):
        y.backward()


def test_an_input_whose_gradient_would_be_lost_in_a_list_is_refused():
    first, x = returning(lambda self, items: items[0], lambda self, head: head), variable([1])
    assert first([x]).item() == 1
    with autograd.record(), raises(RuntimeError, "Custom", "argument of its own"):
        first([x])
