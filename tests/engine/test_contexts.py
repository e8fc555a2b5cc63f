import threading

import pytest
from checks import assert_holds, raises

import plait
from plait import cpu, gpu, nd


def test_contexts_are_named_without_being_opened():
    assert cpu() == cpu(0) == plait.Context("cpu", 0) != cpu(1) != gpu(1)
    assert (repr(gpu(3)), gpu(3).device_type, gpu(3).device_id) == ("gpu(3)", "gpu", 3)


def test_with_blocks_nest_and_belong_to_one_thread():
    seen = []
    with cpu(1):
        with cpu(2):
            seen.append(nd.array([1]).context)
        seen.append(nd.ones(1).context)
        other = threading.Thread(target=lambda: seen.append(nd.ones(1).context))
        other.start()
        other.join()
    assert [*seen, plait.current_context()] == [cpu(2), cpu(1), cpu(0), cpu(0)]


def test_host_contexts_mix_and_the_left_one_wins():
    a, b = nd.ones(2), nd.ones(2, cpu(1))
    assert [x.context for x in (a + b, b + a, 1 - b, b[a], b[[0]])] == [cpu(0), *[cpu(1)] * 4]
    assert nd.zeros_like(b).context == cpu(1)
    assert_holds(a + b, [2, 2])


@pytest.mark.parametrize("move", [nd.NDArray.as_in_context, nd.NDArray.copyto, nd.array])
def test_moving_copies(move):
    x = nd.ones(2)
    moved = move(x, cpu(1))
    x[:] = 0
    assert moved.context == cpu(1)
    assert_holds(moved, [1, 1])


CREATORS = {
    "array": lambda **where: nd.array([1], **where),
    "array of an NDArray": lambda **where: nd.array(nd.ones(1, cpu()), **where),
    "empty": lambda **where: nd.empty(1, **where),
    "zeros": lambda **where: nd.zeros(0, **where),
    "ones": lambda **where: nd.ones(1, **where),
    "full": lambda **where: nd.full(1, 2, **where),
    "arange": lambda **where: nd.arange(1, **where),
    "uniform": lambda **where: nd.random.uniform(**where),
    "normal": lambda **where: nd.random.normal(**where),
    "randint": lambda **where: nd.random.randint(0, 2, **where),
}


@pytest.mark.parametrize("name", CREATORS)
def test_creating_on_a_missing_gpu_is_refused(name):
    create = CREATORS[name]
    create()
    for ctx in (gpu(99), "gpu(99)"):
        with raises(RuntimeError, name.split()[0], "gpu(99)", "cannot be used"):
            create(ctx=ctx)
    with gpu(99), raises(RuntimeError, "gpu(99)", "cannot be used"):
        create()


@pytest.mark.parametrize("method", ["as_in_context", "copyto"])
def test_moving_to_a_missing_gpu_is_refused(method):
    with raises(RuntimeError, method, "gpu(99)", "cannot be used"):
        getattr(nd.ones(1), method)(gpu(99))


def test_host_arrays_still_work_under_a_gpu_default():
    x = nd.arange(3)
    with gpu():
        x[[0]] = [5]
        assert_holds(nd.ones_like(x) + x[[2, 1, 0]], [3, 2, 6])
