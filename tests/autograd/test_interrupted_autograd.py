"""Ctrl-C at every point of a backward pass and of a recorded write."""

import operator
from contextlib import nullcontext

import pytest
from autograd.test_autograd import variable
from engine.test_interrupts import run_interrupting
from interrupting import every_interrupt
from support import Gate

from plait import PlaitError, _core, autograd, engine, nd


def recorded_loss():
    leaves = [variable([1], "add"), variable([1], "write"), variable([1], "add")]
    for leaf in leaves:
        leaf.grad[:] = 100
    with autograd.record():
        return leaves[0] * 2 + leaves[1][0] + leaves[2], leaves


def gradients(leaves):
    return [leaf.grad.item() for leaf in leaves]


@pytest.mark.parametrize("mode", [nullcontext, engine.sync])
def test_backward_stores_all_the_gradients_or_none(mode):
    recorded_loss()[0].backward()  # makes the plans
    outcomes = set()
    for interrupt in every_interrupt():
        loss, leaves = recorded_loss()
        with mode():
            interrupt(loss.backward)
        outcomes.add(stored_nothing := gradients(leaves) == [100, 100, 100])
        if stored_nothing:
            loss.backward()
        with pytest.raises(PlaitError, match="used up the graph"):
            loss.backward()
        assert gradients(leaves) == [102, 1, 101]
    assert outcomes == {True, False}


def test_a_second_interrupt_does_not_stop_the_stores_and_they_wait_for_nothing():
    x, attempts = nd.zeros(1), []

    def finish():
        attempts.append(None)
        if len(attempts) < 3:
            raise KeyboardInterrupt
        x[:] = 1  # which in sync mode would wait for the gate

    with Gate(writes=[x]), engine.sync():
        _core.finish_despite_interrupts(finish)
    assert x.item() == 1


@pytest.mark.parametrize("key", [slice(1), [0]], ids=str)
def test_an_interrupted_write_is_recorded_or_not_made_or_refuses_backward(key):
    def recorded():
        x = variable([1, 1])
        with autograd.record():
            y = x * 2
            return x, y, y[:1], x[1] * 3

    def write(y, value):
        with autograd.record():
            operator.setitem(y, key, value)

    write(*recorded()[1::2])  # makes the plans
    for interrupt in every_interrupt():
        x, y, view, value = recorded()
        was_interrupted = interrupt(lambda y=y, value=value: write(y, value))
        try:
            view.backward()
        except PlaitError as error:
            if not was_interrupted or "was interrupted" not in str(error):
                raise
        else:
            assert x.grad.tolist() == {2: [2, 0], 3: [0, 3]}[view.item()]


def test_a_store_that_is_interrupted_while_the_backlog_is_full_is_still_made():
    run_interrupting(
        """
        from plait import autograd
        a, b, other = nd.ones(1), nd.ones(1), nd.ones(1)
        a.attach_grad(), b.attach_grad("add")
        with autograd.record():
            loss = a * 2 + b * 3
        with Gate(writes=[b.grad, other]):
            while engine.stats()["backlog_bytes"] <= 1 << 20:
                other += 1
            assert interrupted(loss.backward)
        assert (a.grad.item(), b.grad.item()) == (2, 3)
        """,
        PLAIT_BACKLOG_MB="1",
    )
