"""What autograd does around the operators' own gradients."""

import gc

import numpy as np
import pytest
from checks import assert_holds, raises
from support import DEADLINE, Gate, failing, in_thread

import plait as mx
from plait import _core, autograd, engine, nd


def variable(values, grad_req="write", **options):
    array = nd.array(values, **options)
    array.attach_grad(grad_req)
    return array


@pytest.mark.parametrize(("request_", "factor"), [("write", 1), ("add", 2), ("null", 0)])
def test_each_request_over_two_passes(request_, factor, either_path):
    x, other = variable([1, 2], request_), variable([5, 5])
    assert_holds(x.grad, [0, 0])
    for _ in range(2):
        with autograd.record():
            y = x * x + other
        y.backward()
    assert_holds(x.grad, [2 * factor, 4 * factor])


def test_grad_is_a_new_view_of_one_buffer():
    assert nd.ones(2).grad is None
    x = variable([1, 2])
    held = x.grad
    assert held is not x.grad
    with autograd.record():
        y = x * 3
    y.backward()
    assert y.grad is None
    assert_holds(held, [3, 3])
    with pytest.raises(AttributeError):
        x.grad = held


def test_a_variable_outside_the_graph_keeps_its_gradient_and_one_behind_a_step_gets_zeros():
    outside, behind, x = variable([1]), variable([1]), variable([1])
    outside.grad[:] = behind.grad[:] = 7
    with autograd.record():
        y = x * (behind > 0)
    y.backward()
    assert (outside.grad.item(), behind.grad.item(), x.grad.item()) == (7, 0, 1)


def test_head_gradients():
    x = variable([1, 2])
    with autograd.record():
        a, b = x * 2, x * x
    autograd.backward([a, b, x], [nd.array([10, 100], dtype="float64"), None, None])
    assert_holds(x.grad, [23, 205])


def test_a_head_gradient_may_be_a_gradient_that_the_pass_replaces():
    x, y = variable([1]), variable([1])
    x.grad[:], y.grad[:] = 3, 5
    autograd.backward([x, y], [y.grad, x.grad])
    assert (x.grad.item(), y.grad.item()) == (5, 3)


def test_marked_variables_use_the_callers_arrays():
    both, grads = nd.array([[1, 2], [3, 4]]), nd.ones((2, 2))
    x, y = both
    autograd.mark_variables([x, y], list(grads), ["write", "add"])
    with autograd.record():
        z = x * y
    z.backward()
    assert_holds(grads, [[3, 4], [2, 3]])


def test_refusals_name_their_cause():
    x = variable([1, 2])
    with autograd.record():
        y, unrelated = x * 2, nd.ones(2) * 2
    for call, builtin, fragment in [
        (lambda: (x * 2).backward(), RuntimeError, "was not recorded"),
        (lambda: unrelated.backward(), RuntimeError, "attach_grad"),
        (lambda: y.backward(nd.ones(3)), ValueError, "shape (3,), but its head has shape (2,)"),
        (lambda: y.backward(np.ones(2)), TypeError, "a NumPy array"),
        (lambda: autograd.backward([y, y], [None]), ValueError, "2 heads and 1 gradients"),
        (lambda: autograd.backward([]), ValueError, "0 heads"),
        (lambda: autograd.backward([1.0]), TypeError, "heads must be an array"),
        (lambda: x.attach_grad("sum"), ValueError, "'write', 'add', 'null'"),
        (lambda: x.attach_grad(stype="csr"), ValueError, "stype"),
        (lambda: autograd.mark_variables(x, nd.ones(3)), ValueError, "its variable has shape"),
        (lambda: autograd.mark_variables([x], []), ValueError, "1 variables, 0 gradients"),
        (lambda: autograd.grad(y, nd.ones(2)), RuntimeError, "attach_grad on each"),
        (lambda: autograd.grad(y, [x, variable([1])]), RuntimeError, "from variable 1"),
    ]:
        with raises(builtin, fragment):
            call()
    y.backward()
    assert_holds(x.grad, [2, 2])


def test_a_second_pass_needs_the_graph_retained():
    x = variable([3], "add")
    with autograd.record():
        trunk = x * x
        y, z = trunk * 2, trunk * 3
    y.backward(retain_graph=True)
    y.backward()
    for head in (y, z):
        with raises(RuntimeError, "retain_graph=True"):
            head.backward()
    assert x.grad.item() == 24


def test_a_result_of_a_spent_graph_is_a_constant():
    w, state = variable([2]), nd.ones(1)
    for expected in (1, 2, 4):
        with autograd.record():
            state = state * w
        state.backward()
        assert w.grad.item() == expected


def test_what_cuts_the_graph():
    x = variable([1, 2])
    outside = x[:1]
    with autograd.record():
        middle = x * 2
        middle.attach_grad()
        with autograd.pause():
            paused = x * 3
        y = middle * 5 + paused + outside + x.detach() + nd.stop_gradient(x) + x
    y.backward()
    assert_holds(x.grad, [1, 1])
    assert_holds(middle.grad, [5, 5])


@pytest.mark.parametrize(
    "key",
    [
        1,
        -1,
        (0, 2),
        np.s_[1:],
        np.s_[:, 1],
        np.s_[::-1, ::2],
        np.s_[None, ..., 1:2],
        np.s_[2:2],
        (),
    ],
    ids=str,
)
def test_basic_indexing_to_the_second_order(key, rng):
    host = rng.uniform(1, 2, (3, 4)).astype("float32")
    x, chosen = variable(host), np.zeros((3, 4), "float32")
    chosen[key] = 1
    with autograd.record():
        (first,) = autograd.grad(x[key] * x[key], x, create_graph=True)
    first.backward()
    assert_holds(first, 2 * host * chosen)
    assert_holds(x.grad, 2 * chosen)


def test_a_slices_bounds_are_taken_at_the_call():
    x, start = variable([1, 2, 3]), nd.array([1], dtype="int32")
    with autograd.record():
        y = x[start:]
    start += 1
    y.backward()
    assert_holds(x.grad, [0, 1, 1])


def test_rows_and_reshaped_views():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y = sum(row * weight for weight, row in enumerate(x.T.reshape(2, 2), 1))
    y.backward()
    assert_holds(x.grad, [[1, 2], [1, 2]])


def test_gradients_cross_contexts_and_dtypes():
    x = variable([1, 2])
    with autograd.record():
        there = x.as_in_context(mx.cpu(1)).astype("float64")
        y = (there * there).copyto(x.context).astype("float32") + x
    y.backward()
    assert x.grad.context == x.context
    assert_holds(x.grad, [3, 5])


def test_float16_gradients_add_up_wide():
    x = variable([1], dtype="float16")
    with autograd.record():
        y = nd.concat(*[x * 2048, *[x] * 100], dim=0)
        z = nd.concat(*[*[x] * 100, x * 2048], dim=0)
    for head in (y, z):
        head.backward()
        assert_holds(x.grad, [2148], "float16")  # one at a time, 2048 + 1 would stay 2048


def test_grad_leaves_the_variables_alone_and_gives_arrays_of_their_own():
    x, y, head = variable([1, 2]), variable([3, 4]), nd.ones(2)
    with autograd.record():
        middle = x + y
        z = middle + 0
    gradients = autograd.grad(z, [x, y, x, middle], head)
    for gradient in gradients:
        gradient += 1
    for gradient in gradients:
        assert_holds(gradient, [2, 2])
    assert_holds(head, [1, 1])
    assert_holds(x.grad, [0, 0])


def test_orders_up_to_one_that_is_zero():
    x = variable([2])
    with autograd.record():
        y = x * x * x
        for expected in (12, 12, 6, 0):
            (y,) = autograd.grad(y, x, create_graph=True)
            assert y.item() == expected


def test_modes_nest_and_belong_to_one_thread():
    def modes():
        return autograd.is_recording(), autograd.is_training()

    assert modes() == (False, False)
    with autograd.record():
        assert modes() == (True, True)
        assert in_thread(modes).result(DEADLINE) == (False, False)
        for scope, expected in [
            (autograd.pause(), (False, False)),
            (autograd.pause(train_mode=True), (False, True)),
            (autograd.predict_mode(), (True, False)),
            (autograd.record(train_mode=False), (True, False)),
        ]:
            assert scope(modes)() == expected
            with scope, scope:
                assert modes() == expected
            assert modes() == (True, True)
    with pytest.raises(KeyError), autograd.train_mode():
        raise KeyError
    assert (autograd.set_recording(True), autograd.set_training(True)) == (False, False)
    assert (autograd.set_recording(False), autograd.set_training(False)) == (True, True)


def test_another_thread_may_run_the_backward_pass():
    x = variable([3])
    with autograd.record():
        y = x * x
    in_thread(y.backward).result(DEADLINE)
    assert x.grad.item() == 6


def test_neither_pass_waits():
    x = variable([3])
    with Gate(writes=[x]):
        with autograd.record():
            y = (x * x).sum()
        y.backward()
        with pytest.raises(TimeoutError):
            engine.wait(x.grad, timeout=0)
    assert x.grad.item() == 6


def test_a_bad_batch_fails_the_gradient_once_and_training_goes_on():
    w = variable([1])
    with autograd.record():
        loss = w * failing()
    loss.backward()
    w -= w.grad
    with pytest.raises(IndexError):
        w.asnumpy()
    with autograd.record():
        loss = w * 3
    loss.backward()
    assert (w.item(), w.grad.item()) == (1, 3)


@pytest.mark.parametrize("runs_backward", [True, False])
def test_a_deep_graph_neither_recurses_nor_leaks(runs_backward):
    def count_nodes():
        return sum(
            type(each) is _core.autograd.Node and not each.is_leaf for each in gc.get_objects()
        )

    gc.collect()
    gc.disable()
    try:
        before, x, one = count_nodes(), variable([1]), nd.ones(1)
        with autograd.record():
            y = x
            for _ in range(50_000):
                y = y * one + x
        assert count_nodes() == before + 100_000
        if runs_backward:
            y.backward()
            assert x.grad.item() == 50_001
            assert count_nodes() == before + 1
        del y
        assert count_nodes() == before
    finally:
        gc.enable()


def test_only_what_a_gradient_needs_is_kept_and_only_until_the_pass():
    x = variable([1])
    with autograd.record():
        added, multiplied = x + 1, x + 2
        y = nd.exp(added + 1) + multiplied * x
    added, multiplied = added.detach(), multiplied.detach()
    assert (added._array_count, multiplied._array_count) == (1, 2)
    y.backward()
    assert multiplied._array_count == 1


def test_the_second_order_follows_the_graph_as_it_was_recorded():
    x, constant = variable([1]), nd.array([3])
    with autograd.record():
        y = x * 2
        z = y * y * constant
        y.attach_grad()
        constant.attach_grad()
        (slope,) = autograd.grad(z, x, create_graph=True)
    slope.backward()
    assert (x.grad.item(), y.grad.item(), constant.grad.item()) == (24, 0, 0)
