"""Reshape, concat, repeat, tile and transpose."""

import numpy as np
import pytest
from checks import assert_holds, numbered

from plait import nd


@pytest.mark.parametrize(
    ("source", "codes", "reverse", "expected"),
    [
        ((2, 3, 4), (0, -1), False, (2, 12)),
        ((2, 3, 4), (6, 1, -1), False, (6, 1, 4)),
        ((2, 3, 4), (4, 0, 2), False, (4, 3, 2)),
        ((2, 3, 4), (-1, 0, 0), False, (2, 3, 4)),
        ((2, 3, 4), (-2,), False, (2, 3, 4)),
        ((2, 3, 4), (0, -2, 1), False, (2, 3, 4, 1)),
        ((2, 3, 4), (-3, 0), False, (6, 4)),
        ((2, 3, 4), (0, -3), False, (2, 12)),
        ((2, 3, 4, 5), (-3, -3), False, (6, 20)),
        ((2, 3, 4), (-4, 1, 2, -2), False, (1, 2, 3, 4)),
        ((2, 3, 4), (0, 0, -4, -1, 2), False, (2, 3, 2, 2)),
        ((10, 5, 4), (-1, 0), False, (40, 5)),
        ((10, 5, 4), (-1, 0), True, (50, 4)),
        ((2, 3, 4), (-2, 1, 4, -4), True, (2, 3, 1, 4)),
        ((3, 0), (-1,), False, (0,)),
        ((), (1, 1), False, (1, 1)),
    ],
)
def test_reshape_codes(source, codes, reverse, expected):
    x, host = numbered(*source)
    assert_holds(nd.reshape(x, codes, reverse), host.reshape(expected))
    assert_holds(nd.reshape(data=x, shape=str(codes), reverse=reverse), host.reshape(expected))
    assert_holds(x.reshape(*codes, reverse=reverse), host.reshape(expected))
    assert_holds(x.reshape(shape=list(codes), reverse=reverse), host.reshape(expected))


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda x: nd.concat(x, x + 1), lambda h: np.concatenate([h, h + 1], 1)),
        (lambda x: nd.concat(x, x[:1], dim=0), lambda h: np.concatenate([h, h[:1]])),
        (lambda x: nd.concat(x, x, dim="-1", num_args=2, name="c"), lambda h: np.tile(h, 2)),
        (lambda x: nd.concat(x[:, 1:1], x), lambda h: h),
        (lambda x: nd.repeat(x, repeats=2), lambda h: np.repeat(h, 2)),
        (lambda x: x.repeat(3, axis=-2), lambda h: np.repeat(h, 3, 1)),
        (lambda x: x.repeat(0, 0), lambda h: h[:0]),
        (lambda x: nd.tile(x, reps=2), lambda h: np.tile(h, 2)),
        (lambda x: x.tile((2, 1)), lambda h: np.tile(h, (2, 1))),
        (lambda x: x.tile((2, 1, 3, 1)), lambda h: np.tile(h, (2, 1, 3, 1))),
        (lambda x: x.T, lambda h: h.T),
        (lambda x: nd.transpose(x, axes=(1, -1, 0)), lambda h: h.transpose(1, 2, 0)),
    ],
)
def test_arranging(compute, expected, either_path):
    x, host = numbered(2, 3, 4)
    assert_holds(compute(x), expected(host))


def test_arrays_of_many_axes():
    x, host = numbered(*[2, 1] * 9, 2)
    assert_holds(x.T + x, host.T + host)
    assert_holds(x.tile(2), np.tile(host, 2))
    assert_holds(x.sum(range(0, 19, 4)), host.sum(tuple(range(0, 19, 4))))
