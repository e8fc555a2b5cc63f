"""What the graph and the backward pass keep alive, and when `grad` takes a gradient's storage."""

import gc
import sys
import weakref
from contextlib import suppress

import numpy as np
import pytest
from autograd.test_autograd import variable
from support import Gate, failing, run_script

from plait import PlaitError, _core, autograd, engine, nd


class Double(autograd.Function):
    def forward(self, x):
        self.save_for_backward(x)
        return x * 2

    def backward(self, head):
        return head * 2


def every_kind_of_node(x):
    with autograd.record():
        y = Double()(nd.exp(x) * 0.123 * x)
        y[0] = y[1] + 1
        first, second = y.reshape(1, 2).split(2)
        return (first * first + second + (second > 0) + nd.stop_gradient(first)).sum()


def second_order(x):
    with autograd.record():
        (slope,) = autograd.grad(nd.exp(x[:1]) * x[1], x, create_graph=True)
    slope.backward(nd.ones(2))


def refused(x):
    loss = every_kind_of_node(x)
    x += 0
    with suppress(PlaitError):
        loss.backward()


@pytest.mark.parametrize(
    "work",
    [
        every_kind_of_node,
        lambda x: every_kind_of_node(x).backward(),
        lambda x: every_kind_of_node(x).backward(retain_graph=True),
        lambda x: autograd.grad(every_kind_of_node(x), x),
        second_order,
        refused,
    ],
)
def test_no_object_or_reference_is_leaked(work):
    x = variable([1, 2])
    shared = [x, x._origin, x._origin[0], x.context, _core.autograd.Node, nd.NDArray, Double]

    def counts():
        for _ in range(200):
            work(x)
        nd.waitall(), gc.collect()
        return sys.getallocatedblocks(), [x._array_count, *map(sys.getrefcount, shared)]

    counts()
    (blocks, references), (later_blocks, later_references) = counts(), counts()
    assert later_references == references
    assert later_blocks - blocks < 100


def test_the_collector_frees_a_cycle_through_the_graph():
    function = Double()
    with autograd.record():
        function.result = nd.exp(function(variable([1, 2])).reshape(2, 1))[0]
    function = weakref.ref(function)
    gc.collect()
    assert function() is None


def test_a_million_nodes_are_freed_on_a_small_stack():
    run_script(
        """
        import gc, threading
        from plait import autograd
        gc.disable()
        x = nd.ones(1)
        x.attach_grad()
        with autograd.record():
            chains = [x, x]
            for _ in range(500_000):
                chains = [-chains[0], chains[1].reshape(1)]
        threading.stack_size(2 << 20)
        thread = threading.Thread(target=chains.clear)
        thread.start(), thread.join()
        assert sys.getrefcount(x._origin) == 2
        """
    )


def test_a_graph_that_is_released_in_the_middle_of_a_step_is_refused(monkeypatch):
    _core.forget_plans()  # a capture of the gradient would not call `__mul__`
    a, b = variable([2]), variable([3])
    with autograd.record():
        y = a * b

    def multiply(head, saved):
        monkeypatch.undo()
        y.backward()
        return head * saved

    monkeypatch.setattr(nd.NDArray, "__mul__", multiply)
    with pytest.raises(PlaitError, match="used up the graph, at multiply"):
        y.backward(nd.array([10]))
    assert (a.grad.item(), b.grad.item()) == (3, 2)


def test_passes_through_one_graph_may_interleave():
    x, inner = variable([3]), []

    class Nested(Double):
        def backward(self, head):
            inner.extend(autograd.grad(square, x, retain_graph=True))
            return head * 2

    with autograd.record():
        square = x * x
        y = Nested()(square) + square * x
    y.backward()
    assert (inner[0].item(), x.grad.item()) == (6, 39)


def backward_of_triple(x):
    with engine.sync():
        with autograd.record():
            y = x * 3
        y.backward()


def test_a_grad_that_nothing_refers_to_takes_the_storage_of_a_computed_gradient():
    x = variable([1, 2])
    nd.waitall()
    backward_of_triple(x)
    assert (x.grad.tolist(), x.grad._version) == ([3, 3], 0)


@pytest.mark.parametrize("hold", [lambda grad: grad, lambda grad: grad[:1], np.from_dlpack])
def test_whatever_refers_to_a_grad_sees_the_next_gradient(hold):
    x = variable([1, 2])
    held = hold(x.grad)
    backward_of_triple(x)
    assert held.tolist()[0] == 3


def test_a_grad_in_the_memory_of_another_library_stays_there():
    x, memory = nd.ones(2), np.zeros(2, "f4")
    autograd.mark_variables(x, nd.from_dlpack(memory))
    backward_of_triple(x)
    assert memory.tolist() == [3, 3]


def test_a_gradient_that_several_arrays_share_is_copied():
    a, b, head = variable([1]), variable([1]), nd.array([5])
    for given, expected in [(None, 1), (head, 5)]:
        with engine.sync():
            with autograd.record():
                y = a + b
            y.backward(given)
        a.grad[:] = 0
        assert (b.grad.item(), head.item()) == (expected, 5)


@pytest.mark.parametrize("is_queued", [True, False])
def test_a_gradient_that_fails_leaves_the_old_one(is_queued):
    x, factor = variable([1]), nd.ones(1)
    backward_of_triple(x)
    with Gate(writes=[factor if is_queued else nd.ones(1)]):
        with autograd.record():
            y = x * (factor * failing())
        y.backward()
    with pytest.raises(IndexError):
        x.grad.item()
    assert x.grad.item() == 3
