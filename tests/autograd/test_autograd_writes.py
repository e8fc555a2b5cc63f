"""Writes to arrays during and after recording."""

import gc
import operator
import weakref
from functools import partial

import numpy
import pytest
from autograd.test_autograd import variable
from checks import assert_holds, raises
from support import DEADLINE, failing, in_thread

from plait import _core, autograd, engine, nd, np
from plait.autograd import _graph, _writes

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
def test_a_variable_is_not_written_while_recording(writer):
    x = variable([1, 2])
    with autograd.record():
        for array in (x, x[:2], x.reshape(2)):
            with raises(RuntimeError, writer, "cannot be changed in place"):
                WRITES[writer](array)
    assert_holds(x, [1, 2])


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


@pytest.mark.parametrize("face", [nd, np])
@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
)
@pytest.mark.parametrize("other", ["b", "y"])
def test_each_in_place_operator_has_the_gradient_of_its_plain_form(name, other, face, rng):
    values, gradients = rng.uniform(1, 2, (2, 3, 3)), []
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        a, b = (face.array(each, dtype="float64") for each in values)
        a.attach_grad()
        b.attach_grad()
        with autograd.record():
            y = a * 2
            y = function(y, y if other == "y" else b)
        y.backward()
        gradients.append([a.grad.tolist(), b.grad.tolist()])
    assert gradients[0] == gradients[1]


def test_views_from_before_and_after_follow_a_write():
    x, y = variable([1, 2]), nd.zeros((2, 2))
    first, second = y  # made before recording, from a constant
    with autograd.record():
        first += x
        y[1] = first * 3
        y *= 2
        after = y.reshape(4)
    for head, expected in [(first, [2, 2]), (second, [6, 6]), (after, [8, 8]), (y, [8, 8])]:
        head.backward(retain_graph=True)
        assert_holds(x.grad, expected)


def test_a_view_made_while_paused_is_a_constant_until_a_recorded_write():
    x = variable([1, 2])
    with autograd.record():
        y = x * 1
        y += 1
        with autograd.pause():
            view = y[:1]
        (view + y[1:]).backward(retain_graph=True)
        assert_holds(x.grad, [0, 1])
        view += 2 * x[:1]
    y.backward()
    assert_holds(x.grad, [3, 1])


def test_overwriting_everything_gives_zeros():
    x, other = variable([1, 2]), variable([1, 2])
    for value in (0, other):
        x.grad[:] = 7
        with autograd.record():
            y = x * 1
            y[:] = value
        y.backward()
        assert_holds(x.grad, [0, 0])


def test_several_results_go_to_parts_of_one_array():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y = nd.concat(x, x, dim=0)
        nd.split(x * 10, 2, axis=0, out=[y[1:2], y[2:3]])
    y.backward(nd.array([[1], [2], [3], [4]]).tile((1, 2)))
    assert_holds(x.grad, [[21, 21], [34, 34]])


def test_grad_of_a_written_array_and_of_a_view():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y = x * 1
        y[0] = 5
        row = y[1]
        z = row[0] * 2 + y.sum()
    for_y, for_row, for_x = autograd.grad(z, [y, row, x])
    assert_holds(for_y, [[1, 1], [3, 1]])
    assert_holds(for_row, [2, 0])
    assert_holds(for_x, [[0, 0], [3, 1]])


def test_writes_convert_dtypes():
    x = np.array([1.5, 2.5], dtype="float16")
    x.attach_grad()
    with autograd.record():
        half, integers = np.zeros((3, 2), "float16"), np.zeros((3, 2), "int32")
        half[1:, ::-1] = x.astype("float64")
        integers[0] = integers[[1]] = x
        z = half.T[0] * 3 + integers.sum()
    z.backward()
    assert x.grad.tolist() == [0, 6]


@pytest.mark.parametrize(
    "alias",
    [
        lambda y: y.detach(),
        lambda y: y.detach()[0],
        lambda y: y[0].detach(),
        nd.from_dlpack,
        lambda y: nd.from_dlpack(numpy.asarray(y, copy=False), copy=False),
    ],
)
def test_a_write_that_another_array_would_miss_is_refused(alias):
    x, y = variable([1, 2]), nd.zeros((1, 2))
    target = alias(y)
    with autograd.record(), raises(RuntimeError, "shares its elements"):
        target += x
    assert_holds(y, [[0, 0]])


def test_a_detached_array_may_be_written_once_it_is_alone():
    x, state = variable([1, 2]), nd.zeros((2, 2))
    for _ in range(2):
        state = state.detach()
        with autograd.record():
            state[0] = x
            row = state[1]
            state += x
        state.backward()
        assert_holds(x.grad, [3, 3])
        del row


def test_an_imported_array_with_gaps_is_written_only_as_a_whole():
    x, y = variable([1, 2]), nd.from_dlpack(numpy.zeros(4, "float32")[::2], copy=False)
    with autograd.record():
        y += x
        y[[0]] = 0
        with raises(RuntimeError, "only as a whole"):
            y[1:] = x[1:]
    y.backward()
    assert_holds(x.grad, [0, 1])


def test_a_refused_write_leaves_the_graph_usable_and_a_failed_one_refuses_backward():
    x = variable([1, 2], dtype="uint8")
    with autograd.record():
        y = x * 3
        with raises(OverflowError, "outside the range"):
            y += 300
    y.backward(retain_graph=True)
    assert x.grad.tolist() == [3, 3]
    with autograd.record(), engine.sync(), raises(IndexError):
        y[[5]] = 0
    with raises(RuntimeError, "index assignment, which was interrupted, failed"):
        y.backward()


def test_a_function_result_does_not_share_its_inputs_elements():
    class Same(autograd.Function):
        forward = backward = staticmethod(lambda x: x)

    x = variable([1])
    with autograd.record():
        y = x * 1
        z = Same()(y)
        y *= 5
        z *= 2
    z.backward()
    assert (z.item(), x.grad.item()) == (2, 2)


def test_overwriting_a_saved_array_leaks_nothing():
    x = variable([1, 2])
    with autograd.record():
        y = x * 1
        y[0] = y[1] * x[0]
    y = weakref.ref(y)
    gc.collect()
    assert y() is None


def test_sorting_in_place():
    x = np.array([3.0, 1, 2])
    x.attach_grad()
    with autograd.record():
        y = x * 1
        y.sort()
    y.backward(np.array([10.0, 20, 30]))
    assert x.grad.tolist() == [30, 10, 20]


@pytest.mark.parametrize("step", ["_inputs_before_write", "spec_of", "_record_write"])
def test_recorded_writes_that_overlap_in_time_refuse_backward(step, monkeypatch):
    """Another thread makes a whole recorded write just before that step of this thread's."""
    x, y, original = variable([1]), nd.zeros(2), getattr(_writes, step)

    def write(position):
        with autograd.record():
            y[position] = x

    def race(*args):
        monkeypatch.undo()
        in_thread(write, 1).result(DEADLINE)
        return original(*args)

    monkeypatch.setattr(_writes, step, race)
    write(0)
    with raises(RuntimeError, "another thread's write"):
        y.backward()


def write_on_another_thread(array):
    in_thread(operator.iadd, array, 1).result(DEADLINE)


@pytest.mark.parametrize("written", ["scale", "head"])
@pytest.mark.parametrize("call", range(4))
def test_a_write_from_another_thread_during_backward_is_detected(written, call, monkeypatch):
    """The write comes just before one of the multiplications that the pass makes."""
    _core.forget_plans()  # a capture of the gradient would not call `__mul__`
    x, arrays = variable([1]), {"scale": nd.array([2]), "head": nd.array([1])}
    with autograd.record():
        y = x
        for _ in range(4):
            y = y * arrays["scale"]
    calls = iter(range(4))

    def multiply(a, b):
        if next(calls) == call:
            write_on_another_thread(arrays[written])
        return _graph.F.multiply(a, b)

    monkeypatch.setattr(nd.NDArray, "__mul__", multiply)
    with raises(RuntimeError, "backward:", "add"):
        y.backward(arrays["head"])
    assert x.grad.item() == 0


@pytest.mark.parametrize("is_own_write", [True, False])
def test_only_a_functions_own_thread_may_write_to_its_saved_arrays(is_own_write):
    class Scale(autograd.Function):
        def forward(self, x):
            self.save_for_backward(nd.array([2]))
            return x * 3

        def backward(self, head):
            (saved,) = self.saved_tensors
            operator.iadd(saved, 1) if is_own_write else write_on_another_thread(saved)
            return head * saved

    x = variable([1])
    with autograd.record():
        y = Scale()(x)
    if is_own_write:
        y.backward()
        assert x.grad.item() == 3
    else:
        with raises(RuntimeError, "Scale needs its input", "add has written"):
            y.backward()


def test_a_constant_written_to_a_view_that_was_taken_outside_keeps_it_a_constant():
    w = nd.array([2])
    w.attach_grad()
    with autograd.record():
        states = nd.stack(w * 1, w * 5)
    carried = states[-1]
    with autograd.record():
        carried *= 1
        loss = carried * w
    loss.backward()
    assert w.grad.item() == 10


def test_a_view_that_was_taken_before_attach_grad_can_be_reset_while_recording():
    table = nd.ones((2, 2))
    padding = table[0]
    table.attach_grad()
    with autograd.record():
        padding[:] = 0
        loss = (table * table).sum()
    loss.backward()
    assert table.grad.tolist() == [[0, 0], [2, 2]]


def test_overwriting_a_saved_array_makes_no_reference_cycle():
    w = nd.ones(3)
    w.attach_grad()
    gc.disable()
    try:
        with autograd.record():
            h = w + 1
            h += h * w
        dropped = weakref.ref(h)
        del h
        assert dropped() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "call", [partial(np.clip, a_min=0, a_max=1.5), nd.L2Normalization], ids=["np", "nd"]
)
def test_a_composed_operator_copies_the_input_that_it_overwrites(call):
    gradients = []
    for is_in_place in (False, True):
        x = np.array([[3.0, 1.0]])
        x.attach_grad()
        with autograd.record():
            y = x * 1
            result = call(y, out=y) if is_in_place else call(y)
        result.backward()
        gradients.append(x.grad.tolist())
    assert gradients[0] == gradients[1] != [[0, 0]]


@pytest.mark.parametrize("fails_itself", [False, True])
def test_an_array_that_missed_a_recorded_write_stays_failed(fails_itself, either_path):
    """Its old values would not be the ones that its gradient is for."""
    x = variable([1])
    with autograd.record():
        y = x * 2
        if fails_itself:
            y[nd.array([7])] = x * 5
        else:
            y += x * 5 + failing(7)
    for _ in range(2):
        with pytest.raises(IndexError, match="index 7"):
            y.item()
