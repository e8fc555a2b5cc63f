"""A result takes over the memory of a dropped input, and only where nothing can tell."""

import numpy
import pytest
from support import Gate, all_queued

from plait import _core, engine, nd, np

SHAPE = (33, 257)


@pytest.fixture(autouse=True)
def nothing_inline():
    previous = _core.swap_inline_limit(-1)
    yield
    _core.swap_inline_limit(previous)


def address_of(array):
    nd.waitall()
    return _core.expose(array).ctypes.data


def update_before_the_last_read(t, y):
    result = y * 2
    result += t
    return [result]


def read_through_a_view(t, y):
    return [t + t[::-1]]


# The last result takes the memory of `t` in those that are marked.
CASES = {
    "a lone task": (lambda t, y: [t + y], True),
    "a pass": (lambda t, y: [(t * 2 + y) * t - 1], True),
    "a cast": (lambda t, y: [t.astype("int64")], True),
    "after its last read": (lambda t, y: [t * 2, t + 1], True),
    "after a reduction": (lambda t, y: [t / t.max(axis=1, keepdims=True)], True),
    "written before the last read": (update_before_the_last_read, False),
    "read by a later task": (lambda t, y: [later := t * 2, t.cumsum(0), later][1:], False),
    "read in another order": (read_through_a_view, False),
    "reversed": (lambda t, y: [t[::-1] + 1], False),
    "broadcast": (lambda t, y: [t[0] + y], False),
    "narrower": (lambda t, y: [t.astype("float32")], False),
    "still held": (lambda t, y: [t, t + y], False),
    "held by a view": (lambda t, y: [t[3], t + y], False),
}


@pytest.mark.parametrize("name", CASES)
def test_a_result_takes_the_memory_of_an_input_that_nothing_else_reads(name, rng):
    function, is_reused = CASES[name]
    hosts = rng.uniform(1, 99, (2, *SHAPE))
    t, y = map(np.array, hosts)
    address = address_of(t)
    with all_queued(t, y):
        results = function(t, y)
        del t
    assert (address_of(results[-1]) == address) == is_reused
    for result, expected in zip(results, function(*hosts), strict=True):
        numpy.testing.assert_array_equal(result, expected)


def test_an_input_that_an_older_task_is_reading_keeps_its_values():
    t, other = np.full(SHAPE, 1.0), engine.Var()
    with Gate(writes=[other]):
        seen = engine.push(lambda view: view.sum(), reads=[t, other])
        result = t + 1
        del t
        assert result[0, 0] == 2
    assert seen.result() == result.size


def test_an_input_that_numpy_shares_keeps_its_values():
    host = numpy.ones(SHAPE)
    for t in (np.from_dlpack(host), np.ones(SHAPE)):
        shared = numpy.from_dlpack(t)
        with all_queued(t):
            result = t + 1
            del t
        assert (result == 2).all()
        assert (shared == 1).all()


STATEMENTS = [
    "v[a] = v[b] + v[c]",
    "v[a] = v[a] * 0.5 - v[b]",
    "v[a] = v[b] * v[a] / (1 + v[a] * v[a])",
    "v[a] = v[a][::-1] - v[b]",
    "v[a] = v[a] - v[a].max(axis=0)",
    "v[a] = xp.where(v[a] > v[b], v[a], v[c])",
    "v[a] = v[b].copy()",
    "v[a] = v[b]",
    "v[a] -= v[b]",
    "v[a][1:] = v[b][:-1] + 1",
]


def test_random_programs_that_drop_their_arrays_give_numpys_results(rng):
    for _ in range(300):
        hosts = list(rng.normal(size=(4, *SHAPE)))
        arrays = list(map(np.array, hosts))
        program = [
            (STATEMENTS[rng.integers(len(STATEMENTS))], *rng.integers(4, size=3).tolist())
            for _ in range(12)
        ]
        with all_queued(*arrays):
            for statement, a, b, c in program:
                for xp, v in ((numpy, hosts), (np, arrays)):
                    exec(statement, {}, {"xp": xp, "v": v, "a": a, "b": b, "c": c})
        for array, host in zip(arrays, hosts, strict=True):
            assert numpy.array_equal(array, host), program
