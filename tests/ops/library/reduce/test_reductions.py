import numpy as np
import pytest
from checks import assert_holds, numbered, raises

from plait import autograd, nd


@pytest.mark.parametrize(
    ("options", "axes", "shape"),
    [
        ({}, None, (1,)),
        ({"axis": ()}, None, (1,)),
        ({"axis": (0, 1, 2)}, None, (1,)),
        ({"keepdims": True}, None, (1, 1, 1)),
        ({"axis": "1"}, 1, (2, 4)),
        ({"axis": -1, "keepdims": 1}, 2, (2, 3, 1)),
        ({"axis": [2, 0]}, (0, 2), (3,)),
        ({"axis": 1, "exclude": True}, (0, 2), (3,)),
        ({"axis": (0, 1, 2), "exclude": True}, (), (2, 3, 4)),
    ],
)
def test_sum_options(options, axes, shape):
    x, host = numbered(2, 3, 4)
    assert_holds(nd.sum(x, **options), host.sum(axes).reshape(shape))


def test_sum_edge_cases():
    assert_holds(nd.array([]).sum(), [0])
    assert_holds(nd.zeros((0, 2)).sum(0), [0, 0])
    assert_holds(nd.array([np.inf, -np.inf]).sum(), [np.nan])
    assert_holds(nd.array([200, 100], dtype="uint8").sum(), [44], "uint8")
    assert_holds(nd.array([2**62, 1], dtype="int64").sum(), [2**62 + 1], "int64")
    assert_holds(nd.ones(300, dtype="bool").sum(), [300], "int64")


@pytest.mark.parametrize(("shape", "axis"), [(5000, 0), ((5000, 3), 0), ((50, 2, 100), (0, 2))])
def test_float16_is_summed_in_more_precision(shape, axis):
    assert set(nd.ones(shape, dtype="float16").sum(axis).tolist()) == {5000}


def gradient(function, values, dtype="float32", head=None):
    x = nd.array(values, dtype=dtype)
    x.attach_grad()
    with autograd.record():
        result = function(x)
    result.backward(head)
    return x.grad


def test_float16_means_and_norms_do_not_overflow():
    assert_holds(nd.full(1000, 100, dtype="float16").mean(), [100], "float16")
    assert_holds(nd.ones(70_000, dtype="float16").mean(), [1], "float16")
    assert_holds(nd.ones((70_000, 2), dtype="float16").mean(0), [1, 1], "float16")
    assert_holds(nd.array([3000, 4000], dtype="float16").norm(), [5000], "float16")
    assert_holds(nd.array([512, 512, 1 / 512], dtype="float16").prod(), [512], "float16")


def test_float16_gradients_are_computed_wide():
    ones, head = np.ones(70_000), nd.array([35_000], dtype="float16")
    assert_holds(gradient(nd.mean, ones, "float16", head), ones / 2, "float16")
    many = nd.ones((5000, 1), dtype="float16")
    assert_holds(gradient(lambda x: x * many, [1], "float16"), [5000], "float16")
    assert_holds(gradient(lambda x: nd.dot(many, x), [1], "float16"), [5000], "float16")
    assert gradient(nd.cumsum, ones[:5000], "float16")[0].item() == 5000


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5_000_001,), (0,)),
        ((1_000_003, 3), (0,)),
        ((100_003, 40), (0,)),
        ((4099, 1030), (0,)),
        ((3, 1_000_003), (1,)),
        ((1001, 3, 1001), (0, 2)),
    ],
)
def test_a_long_float32_sum_is_as_accurate_as_a_pairwise_one(shape, axes, rng):
    """Adding in turn is out by up to several per cent, as NumPy is along an outer axis."""
    for host in (np.full(shape, 0.1, "float32"), rng.random(shape, "float32")):
        rows = np.moveaxis(host, axes, range(-len(axes), 0)).copy()
        rows = rows.reshape(-1, np.prod([shape[axis] for axis in axes]))
        exact = rows.sum(1, "float64")
        pairwise = np.abs(rows.sum(1) / exact - 1).max()
        found = np.abs(nd.array(host).sum(axes).asnumpy() / exact - 1).max()
        # Either may be lucky in its last roundings.
        assert found <= pairwise + 2 * 2.0**-23


@pytest.mark.parametrize("name", ["sum", "max", "min"])
@pytest.mark.parametrize("inner", [1, 2, 3, 32, 33])
def test_no_element_is_missed_at_any_length(name, inner, rng):
    for length in (1, 7, 8, 9, 31, 32, 41, 63, 64, 65, 129, 512, 513, 2100):
        host = rng.integers(-99, 99, (2, length, inner)).astype("float32")
        host[0, -1], host[1, 0] = 100, -100
        assert_holds(getattr(nd, name)(nd.array(host), 1), getattr(host, name)(1))


@pytest.mark.parametrize("name", ["max", "min"])
def test_a_nan_wins_wherever_it_is(name):
    host = np.where(np.eye(75), np.nan, np.inf).astype("float32")
    for axis in (0, 1):
        assert_holds(getattr(nd, name)(nd.array(host), axis), np.full(75, np.nan), "float32")


def test_reductions_of_nothing():
    empty = nd.zeros((0, 2))
    for name, value in [("nansum", 0), ("prod", 1), ("nanprod", 1), ("mean", np.nan), ("norm", 0)]:
        assert_holds(getattr(empty, name)(axis=0), [value, value])
    for extreme in (nd.max, nd.min):
        assert extreme(empty, 1).shape == (0,)
        with raises(ValueError, "axis 0 of shape (0, 2) has no element"):
            extreme(empty)


def test_means_of_integers_and_bool():
    assert_holds(nd.array([1, 2], dtype="int32").mean(), [1], "int32")
    assert_holds(nd.array([200, 100, 250], dtype="uint8").mean(), [183], "uint8")
    assert_holds(nd.array([1, 0, 0, 0], dtype="bool").mean(), [0.25])


def test_the_gradient_of_a_product_with_zeros():
    found = gradient(lambda x: x.prod(1), [[2, 3, 4], [2, 0, 4], [0, 3, 0]])
    assert_holds(found, [[12, 8, 6], [0, 8, 0], [0, 0, 0]])

    def slope_at_first(x):
        return autograd.grad(x.prod(), x, create_graph=True)[0][0]

    assert_holds(gradient(slope_at_first, [2, 0, 4]), [0, 4, 0])
    assert_holds(gradient(slope_at_first, [0, 0, 4]), [0, 4, 0])


def test_norm_options():
    x = nd.array([3, -4])
    assert_holds((x * 2.0**-100).norm(), [5 * 2.0**-100])
    assert_holds(x.astype("int8").norm(out_dtype="float64"), [5], "float64")
    assert_holds(gradient(lambda x: x.norm(out_dtype="float64"), [3, -4]), [0.6, -0.8])
    with raises(ValueError, "ord must be 1 or 2, not 3"):
        x.norm(3)
