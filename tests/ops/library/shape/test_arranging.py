"""Joining, splitting, slicing, padding and broadcasting, and which of them give views."""

import numpy as np
import pytest
from checks import assert_holds, numbered, raises

from plait import autograd, nd
from plait.engine._trace import Trace

ONE_ROW = (0, 0, 0, 0, 1, 0, 0, 0)

COPIES = {
    "expand_dims": lambda x: x.expand_dims(0),
    "squeeze": lambda x: x.squeeze(),
    "flatten": lambda x: x.flatten(),
    "reshape_like": lambda x: x.reshape_like(x),
    "swapaxes": nd.swapaxes,
    "slice": lambda x: x.slice(0, 1),
    "slice_axis": lambda x: x.slice_axis(0, 0, None),
    "split": lambda x: x.split(1),
    "concatenate": lambda x: nd.concatenate([x]),
    "broadcast_to": lambda x: x.broadcast_to(x.shape),
    "tostype": lambda x: x.tostype("default"),
    "SequenceMask": nd.SequenceMask,
}
VIEWS = {
    "expand_dims": lambda x: x.expand_dims(0, inplace=True),
    "squeeze": lambda x: x.squeeze(inplace=True),
    "flatten": lambda x: x.flatten(inplace=True),
    "concatenate": lambda x: nd.concatenate([x], always_copy=False),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_write_to_a_copy_leaves_the_source(name):
    x, host = numbered(1, 3)
    COPIES[name](x)[:] = 7
    assert_holds(x, host)


@pytest.mark.parametrize("name", VIEWS)
def test_a_write_to_a_view_reaches_the_source(name):
    x, _ = numbered(1, 3)
    VIEWS[name](x)[:] = 7
    assert_holds(x, [[7, 7, 7]])


@pytest.mark.parametrize(
    ("refused", "builtin", "fragment"),
    [
        (lambda x: x.expand_dims(3), IndexError, "cannot be at position 3"),
        (lambda x: x.squeeze(0), ValueError, "must have size 1"),
        (lambda x: x.reshape_like(x[0]), ValueError, "differ in size"),
        (lambda x: x.reshape_like(x, lhs_begin=3), IndexError, "no axes from 3"),
        (lambda x: nd.stack(x, x.T), ValueError, "(2, 3) and (3, 2)"),
        (lambda x: nd.stack([x, x]), TypeError, "stack(*arrays)"),
        (lambda x: nd.stack(x, x.astype("int32")), TypeError, "one dtype"),
        (lambda x: nd.concatenate(x), TypeError, "a list"),
        (lambda x: x.split(2), ValueError, "does not divide into 2"),
        (lambda x: x.split(1, squeeze_axis=True), ValueError, "parts of size 1"),
        (lambda x: x[:0].split(2**40, axis=0), ValueError, "does not divide"),
        (lambda x: x.split_v2((2, 1), axis=1), ValueError, "must rise from 0 to 3"),
        (lambda x: x.split_v2((4,), axis=1), ValueError, "must rise from 0 to 3"),
        (lambda x: x.slice((0, 0), (1,)), ValueError, "one length"),
        (lambda x: x.slice((0,), (1,), (0,)), ValueError, "cannot hold a 0"),
        (lambda x: x.slice_axis(1, 0, 4), IndexError, "no part from 0 to 4"),
        (lambda x: x.slice_axis(1, -4, 1), IndexError, "no part from -4 to 1"),
        (lambda x: x.slice_axis(1, 2, 1), IndexError, "no part from 2 to 1"),
        (lambda x: x.slice_axis(1, 0, 1.5), TypeError, "end must be an integer"),
        (lambda x: x.slice_like(x.T), ValueError, "along axis 0"),
        (lambda x: x.diag(axis1=1), ValueError, "must differ"),
        (lambda x: nd.flip(x), TypeError, "axis"),
        (lambda x: nd.moveaxis(x, (0, 1), 0), ValueError, "differ in length"),
        (lambda x: x.pad("edge", (0, 0, 1, 1)), ValueError, "4 or 5 axes"),
        (lambda x: x[None, None].pad("edge", (1, *[0] * 7)), ValueError, "first two"),
        (lambda x: x[None, None, :1].pad("reflect", ONE_ROW), ValueError, "of size 1"),
        (lambda x: x[None, None, :0].pad("edge", ONE_ROW), ValueError, "of size 0"),
        (lambda x: x[None, None].pad("constant", (*[0] * 6, -2, -2)), ValueError, "(-2, -2)"),
        (lambda x: x[None, None].depth_to_space(2), ValueError, "1 channels"),
        (lambda x: x[None, None].space_to_depth(2), ValueError, "2 by 3"),
        (lambda x: nd.broadcast_to(x, (4, 2, 3)), ValueError, "The method"),
        (lambda x: x.broadcast_to((4, 3)), ValueError, "cannot be broadcast"),
        (lambda x: x.broadcast_axes((0, 1), 2), ValueError, "2 axes to stretch, but 1"),
        (lambda x: x.tostype("csr"), ValueError, "'default'"),
    ],
)
def test_refusals_name_the_cause(refused, builtin, fragment):
    with raises(builtin, fragment):
        refused(nd.ones((2, 3)))


def test_slices_are_numpys(rng):
    x, host = numbered(4, 5)
    for _ in range(100):
        begin, end = rng.choice([None, *range(-7, 8)], (2, 2))
        step = rng.choice([None, -3, -1, 1, 2, 2**62], 2)
        assert_holds(nd.slice(x, [*begin], [*end], [*step]), host[*map(slice, begin, end, step)])


def test_what_mxnet_refuses_works_as_in_numpy():
    x, host = numbered(2, 3)
    assert_holds(x.slice_axis(1, 2, 2), host[:, 2:2])
    assert_holds(x.flip(-1), host[:, ::-1])
    assert_holds(x.diag(5), [])
    assert_holds(nd.stack(nd.array(1), nd.array(2)), [1, 2])
    assert_holds(x[0].split(3, 0, squeeze_axis=True)[2], [2])


def test_the_gradient_of_split_does_not_grow_with_the_parts():
    def calls_of_backward(count):
        x = nd.ones((2, 60))
        x.attach_grad()
        with autograd.record():
            parts = x.split(count)
        heads = [nd.ones_like(part) for part in parts]
        trace = Trace()
        trace.start()
        autograd.backward(parts, heads)
        trace.stop()
        assert_holds(x.grad, np.ones((2, 60), "f4"))
        return len(trace.tasks())

    assert calls_of_backward(60) == calls_of_backward(2) > 0


def test_the_gradient_of_an_edge_adds_up_wide():
    x = nd.ones((1, 1, 1, 1), dtype="float16")
    x.attach_grad()
    with autograd.record():
        y = x.pad("edge", (0, 0, 0, 0, 0, 0, 2999, 0))
    y.backward()
    assert x.grad.item() == 3000


def test_slice_assign_writes_in_place():
    x = nd.zeros((2, 3))
    assert x.slice_assign(nd.array([[1, 2]]), (1, None), (None, None), (None, -2)) is x
    assert_holds(x.slice_assign_scalar(5, (0,), (1,), ()), [[5, 5, 5], [2, 0, 1]])
    with raises(ValueError, "differ in length"):
        x.slice_assign_scalar(5, (0, 0), (1,), ())
