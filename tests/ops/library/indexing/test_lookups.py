"""Indices that are clipped or wrapped, the gradients of indexing, and sequences."""

import numpy as np
import pytest
from checks import assert_holds, numbered, raises

from plait import autograd, nd

HOSTILE = [np.nan, np.inf, -np.inf, 1e30, -1e30, -1, 5]


def gradient(function, x, head=None):
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward(head)
    return x.grad


@pytest.mark.parametrize(
    ("mode", "places"), [("clip", [0, 4, 0, 4, 0, 0, 4]), ("wrap", [0, 2, 2, 2, 2, 4, 0])]
)
def test_hostile_indices_stay_inside_forward_and_backward(mode, places):
    x, at = nd.arange(5), nd.array(HOSTILE)
    assert_holds(x.take(at, mode=mode), places)
    assert_holds(x.tile((7, 1)).pick(at, mode=mode), places)
    counts = np.bincount(places, minlength=5).tolist()
    assert_holds(gradient(lambda x: x.take(at, mode=mode), x), counts)


def test_one_hot_of_a_hostile_index_is_all_off():
    assert_holds(nd.array(HOSTILE).one_hot(5, off_value=2), np.full((7, 5), 2, "f4"))


@pytest.mark.parametrize("index", [-1, 3])
def test_mode_raise_fails_late(index):
    result = nd.arange(3).take(nd.array([0, index]), mode="raise")
    with raises(IndexError, "take", f"index {index} is out of range for axis 0 of size 3"):
        result.wait_to_read()


@pytest.mark.parametrize(
    ("refused", "builtin", "fragment"),
    [
        (lambda x: x[:0].take(x), IndexError, "nothing can be taken from axis 0"),
        (lambda x: x.take(x.astype(bool)), TypeError, "cannot have dtype bool"),
        (lambda x: x.take([0]), TypeError, "indices must be an array"),
        (lambda x: x.pick(x[0]), ValueError, "(2,) or (2, 1)"),
        (lambda x: x.pick(x[:, 0], mode="raise"), ValueError, "'clip', 'wrap'"),
        (lambda x: nd.batch_take(x[None], x), ValueError, "a matrix"),
        (lambda x: nd.Embedding(x, x, 4, 3), ValueError, "input_dim is 4"),
        (lambda x: x.one_hot(-1), ValueError, "depth must be at least 0"),
        (lambda x: nd.unravel_index(x, (2, 0)), ValueError, "sizes above 0"),
        (lambda x: nd.ravel_multi_index(x, (2, 3, 4)), ValueError, "a row for each axis"),
        (lambda x: nd.ravel_multi_index(x, (5000, 5000)), ValueError, "int64"),
        (lambda x: nd.SequenceMask(x, x[0]), ValueError, "use_sequence_length=True"),
        (lambda x: nd.SequenceLast(x, x[:, 0], True), ValueError, "shape (3,)"),
        (lambda x: nd.SequenceLast(x[:0]), ValueError, "no steps"),
        (lambda x: nd.SequenceReverse(x[0]), ValueError, "time and batch"),
        (lambda x: nd.contrib.boolean_mask(x, x[0]), ValueError, "shape (2,)"),
    ],
)
def test_refusals_name_the_cause(refused, builtin, fragment):
    with raises(builtin, fragment):
        refused(nd.ones((2, 3)))


def test_repeats_add_up_wide_in_float16():
    weight = nd.ones((2, 1), dtype="float16")
    found = gradient(lambda weight: nd.Embedding(nd.ones(3000), weight, 2, 1), weight)
    assert_holds(found, [[0], [3000]], "float16")


def test_the_gradient_of_a_negative_coordinate_lands_where_it_was_read():
    found = gradient(lambda x: nd.gather_nd(x, nd.array([[1], [-1]])), nd.ones((2, 3)))
    assert_holds(found, [[0, 0, 0], [0, 0, 1]])


def test_only_the_last_writer_of_a_scatter_has_a_gradient():
    at, head = nd.array([[1, 0, -1]]), nd.array([2, np.inf])
    assert_holds(gradient(lambda x: nd.scatter_nd(x, at, (2,)), nd.ones(3), head), [0, 2, np.inf])


def test_lengths_are_clipped():
    x, lengths = numbered(3, 4)[0], nd.array([0, np.inf, np.nan, 2])
    assert_holds(nd.SequenceLast(x, lengths, True), [0, 9, 2, 7])
    assert_holds(nd.SequenceReverse(x, lengths, True), [[0, 9, 2, 7], [4, 5, 6, 3], [8, 1, 10, 11]])
    assert_holds(nd.SequenceMask(x, lengths, True), [[0, 1, 0, 3], [0, 5, 0, 7], [0, 9, 0, 0]])


def test_sequences_reverse_along_axis_1_too():
    found = nd.SequenceReverse(numbered(2, 3)[0], nd.array([2, 3]), True, axis=1)
    assert_holds(found, [[1, 0, 2], [5, 4, 3]])


def test_a_mask_that_selects_nothing_gives_an_empty_array():
    assert nd.contrib.boolean_mask(nd.ones((2, 3)), nd.zeros(3), axis=1).shape == (2, 0)


def test_indices_of_any_shape_unravel_and_ravel():
    flat, host = numbered(2, 3, 4)
    coordinates = nd.unravel_index(flat, (6, 4))
    assert_holds(coordinates, np.array(np.unravel_index(host.astype(int), (6, 4)), "f4"))
    assert_holds(nd.ravel_multi_index(coordinates, (6, 4)), host)
