import numpy as np
import pytest
from checks import assert_holds, raises

from plait import _core, nd

STATES = {"sgd": 0, "sgd_mom": 1, "mp_sgd": 1, "mp_sgd_mom": 2, "adam": 2}


@pytest.fixture(params=STATES)
def optimiser(request):
    return getattr(nd, f"{request.param}_update")


@pytest.fixture
def values(optimiser, rng):
    """A weight, a gradient and the states."""
    count = 2 + STATES[optimiser.__name__.removesuffix("_update")]
    return rng.uniform(1, 2, (count, 70)).astype("float32")


def listed(arrays):
    return [array.tolist() for array in arrays]


def test_out_updates_the_weight_and_otherwise_it_stays(optimiser, values, either_path):
    apart, in_place = ([nd.array(row) for row in values] for _ in range(2))
    moved = optimiser(*apart, lr=0.1, wd=0.5)
    assert optimiser(*in_place, lr=0.1, wd=0.5, out=in_place[0]) is in_place[0]
    assert listed(apart[:2]) == values[:2].tolist()
    assert listed(in_place) == listed([moved, *apart[1:]])
    assert all(
        (state.asnumpy() != row).all() for state, row in zip(apart[2:], values[2:], strict=True)
    )


@pytest.mark.parametrize("shift", [0, 1, -1])
@pytest.mark.parametrize("read", [0, 1])
def test_inputs_are_read_before_anything_is_written(optimiser, values, read, shift, either_path):
    for written in range(2, len(values) + 1):
        whole = nd.arange(1, 73)
        arrays = [*map(nd.array, values), nd.zeros(70)]
        arrays[read], arrays[written] = whole[1:71], whole[1 + shift : 71 + shift]
        apart = [array.copy() for array in arrays]
        for *inputs, out in (apart, arrays):
            optimiser(*inputs, lr=0.1, wd=0.5, out=out)
        assert listed(arrays[2:]) == listed(apart[2:])


def test_states_may_be_parts_of_one_array():
    weight, states = nd.ones(2), nd.zeros((2, 2))
    nd.adam_update(weight, nd.full(2, 2), *states, lr=1, beta1=0.5, beta2=0.75, out=weight)
    assert_holds(states, np.ones((2, 2), "float32"))
    assert_holds(weight, [0, 0])


def test_two_written_arrays_must_not_overlap():
    weight, state = nd.ones(2), nd.ones(2)
    with raises(ValueError, "overlaps"):
        nd.adam_update(weight, weight, state, state, lr=0.1)
    with raises(ValueError, "overlaps"):
        nd.sgd_mom_update(weight, weight, state, lr=0.1, out=state)
    assert_holds(state, [1, 1])


def test_a_failed_gradient_leaves_weight_and_state_as_they_were(optimiser, values):
    weight, grad, *states = map(nd.array, values)

    def step(indices):
        optimiser(weight, grad[nd.array(indices)], *states, lr=0.1, out=weight)
        weight.wait_to_read()

    with raises(IndexError, "99"):
        step([99] * 70)
    assert listed([weight, grad, *states]) == values.tolist()
    step(range(70))
    assert weight.tolist() != values[0].tolist()


def test_settings_are_read_at_each_call_without_planning():
    weight, grad = nd.zeros(1), nd.full(1, 4)
    for at, (lr, limit) in enumerate([(1.0, -1.0), (0.5, 2.0), (8.0, 0.0), (0.25, -1.0)]):
        before = _core.plans_made()
        nd.sgd_update(weight, grad, lr=lr, clip_gradient=limit, out=weight)
        assert at == 0 or _core.plans_made() == before
    assert_holds(weight, [-6])


def test_mixed_precision_keeps_steps_that_float16_would_lose():
    weight, grad = nd.full(1, 2048, dtype="float16"), nd.full(1, -1, dtype="float16")
    weight32 = weight.astype("float32")
    for _ in range(8):
        nd.mp_sgd_update(weight, grad, weight32, lr=0.25, out=weight)
    assert_holds(weight, [2050], "float16")


def test_bad_arguments_are_refused():
    x, half = nd.ones(2), nd.ones(2, dtype="float16")
    with raises(TypeError, "'lr'"):
        nd.sgd_update(x, x)
    with raises(TypeError, "lr must be a number"):
        nd.sgd_update(x, x, x)
    with raises(ValueError, "(2,) and (1,)"):
        nd.sgd_mom_update(x, x, nd.ones(1), 0.1)
    with raises(TypeError, "float32 and float16"):
        nd.sgd_mom_update(x, x, half, 0.1)
    with raises(TypeError, "must be float32, not float16"):
        nd.mp_sgd_update(half, half, half.copy(), 0.1)
    with raises(TypeError, "weight cannot have dtype int32"):
        nd.sgd_update(*[x.astype("int32")] * 2, 0.1)
