"""Tasks on disjoint parts of one host array are independent, and all others keep their order."""

import threading
from contextlib import suppress

import numpy as np
import pytest
from checks import assert_holds
from support import DEADLINE, Gate, failing

from plait import PlaitError, engine, nd
from plait.engine._trace import unfinished


def is_blocked(array):
    try:
        engine.wait(array, timeout=0)
    except TimeoutError:
        return True
    return False


def test_writers_of_different_rows_can_meet():
    out, meeting = nd.zeros((8, 3)), threading.Barrier(8)

    def write(row):
        row[:] = meeting.wait(DEADLINE)

    for row in out:
        engine.push(write, writes=[row])
    assert sorted(out[:, 0].tolist()) == list(range(8))


def test_other_rows_are_written_and_read_while_one_is_held(either_path):
    out = nd.zeros((1000, 2))
    with Gate(writes=[out[1]]):
        for i in range(1000):
            out[i] = i
            out[i] += 1
        out[2].wait_to_read()
        assert_holds(out[0], [1, 1])
        assert_holds(out[999], [1000, 1000])
        assert all(map(is_blocked, (out[1], out[:2], out[1, 1:], out)))
    assert_holds(out[:, 0], np.arange(1, 1001, dtype="float32"))


@pytest.mark.parametrize("held_by", ["reads", "writes"])
@pytest.mark.parametrize(
    ("key", "meets"),
    [
        *((key, True) for key in np.s_[:, 3:5, 5:7, 4:5, 1:7]),
        *((key, False) for key in np.s_[:4, 6:]),
    ],
)
def test_a_write_waits_exactly_if_it_meets_the_held_bytes(held_by, key, meets):
    x = nd.zeros(8, dtype="uint8")
    with Gate(**{held_by: [x[4:6]]}):
        written = engine.push(len, writes=[x[key]])
        if meets:
            assert [task.state for task in unfinished() if task.name == "len"] == ["waiting"]
        else:
            written.result(DEADLINE)


def test_random_ranges_give_the_results_of_running_in_order(rng):
    """The gate keeps them all queued, so that segments split and crowd."""
    for size in (6, 200):
        x, expected, seen = nd.arange(size, dtype="int64"), np.arange(size), []
        with Gate(writes=[x[1:]]):
            for number in range(1500):
                length = rng.choice([1, 2, rng.integers(1, size + 1)])
                a, b = (slice(at, at + length) for at in rng.integers(0, size - length + 1, 2))
                match rng.integers(4):
                    case 0:
                        x[a] = expected[a] = number
                    case 1:
                        x[a] += x[b]
                        expected[a] += expected[b]
                    case _:
                        seen.append((engine.push(np.copy, reads=[x[a]]), expected[a].copy()))
        assert_holds(x, expected)
        assert all((future.result() == values).all() for future, values in seen)


def test_a_failure_stays_on_its_rows(either_path):
    out = nd.zeros((3, 1))
    out[0] = failing()
    out[1] = 5
    out[:2] += 1  # skipped, and so it carries the failure too
    out[2] += 7
    assert_holds(out[2], [7])
    with pytest.raises(IndexError):
        out[1].asnumpy()
    assert_holds(out, [[0], [5], [7]])


def test_a_half_written_row_fails_every_read_until_the_whole_is_overwritten():
    out = nd.zeros((2, 2))
    engine.push(lambda row: 1 / 0, writes=[out[0]])
    out[1] = 3
    for ruined in (out, out[0], out[0, 1], out):
        with pytest.raises(ZeroDivisionError):
            ruined.wait_to_read()
    assert_holds(out[1], [3, 3])
    out[:] = 1
    assert_holds(out, np.ones((2, 2), "float32"))


def test_no_row_escapes_its_failure_when_there_are_very_many():
    out = nd.zeros((600, 1))
    for row in out:
        engine.push(lambda row: 1 / 0, writes=[row])
    for row in out:
        with pytest.raises(ZeroDivisionError):
            row.wait_to_read()
    with suppress(ZeroDivisionError, PlaitError):  # those that no read happened to raise
        nd.waitall()


def test_failures_are_kept_to_the_byte_however_their_rows_were_grouped():
    x = nd.zeros((2, 3))
    for row, error in zip(x, (lambda _: 1 // 0, lambda _: {}[0]), strict=True):
        engine.push(error, writes=[row]).exception(DEADLINE)
    x += 1  # no row is sound, so nothing is skipped in silence
    nd.waitall()
    engine.push(len, writes=[x[0]])  # fails anew, and that failure takes the old one's place there
    with pytest.raises(ZeroDivisionError):
        x[0].wait_to_read()
    nd.waitall()
