"""P4: a late failure keeps its place, follows data only, and is never lost."""

import dataclasses
import gc
import inspect
import traceback

import pytest
from support import DEADLINE, Gate, failing, run_script, until

import plait as mx
from plait import engine, nd

pytestmark = pytest.mark.usefixtures("either_path")


def explode(*views):
    for view in views:
        view[0] = -1
    raise KeyError("boom")


def notes(error):
    return "\n".join(getattr(error, "__notes__", []))


def test_it_names_the_operator_the_value_and_the_line():
    line = inspect.currentframe().f_lineno + 1
    result = nd.gather_nd(nd.ones((2, 3)), nd.array([[1], [7]]))
    with pytest.raises(IndexError) as caught:
        (result * 2).sum().asscalar()
    assert isinstance(caught.value, mx.PlaitError)
    assert str(caught.value) == (
        f"gather_nd: index 7 is out of range for axis 1 of size 3 "
        f"(called at {__file__}, line {line})"
    )
    assert "result = nd.gather_nd(" in notes(caught.value)


def test_the_first_bad_index_is_reported_whichever_chunk_finds_one_first():
    indices = nd.arange(3, 1_000_003).reshape(1, -1)
    with pytest.raises(IndexError, match="index 500000 is"):
        nd.gather_nd(nd.ones(500_000), indices + 0).asnumpy()


@pytest.mark.parametrize("read", [nd.NDArray.asnumpy, nd.NDArray.wait_to_read, engine.wait, repr])
def test_an_array_that_was_never_computed_raises_on_every_read(read):
    result = failing()
    for array in (result, result, result[0], result + 1):
        with pytest.raises(IndexError, match="index 9"):
            read(array)


def test_unrelated_work_goes_on_even_if_it_shares_an_input_or_the_generator():
    mx.random.seed(1)
    expected = [nd.random.uniform(shape=1).item() for _ in range(2)]
    mx.random.seed(1)
    shared, bad = nd.ones(1), failing()
    skipped = [shared + bad, nd.random.uniform(bad, 5)]
    assert nd.random.uniform(shape=1).item() == expected[1]
    assert (shared + 1).item() == 2
    assert nd.zeros_like(bad).item() == 0
    for array in skipped:
        with pytest.raises(IndexError):
            array.asnumpy()


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.__setitem__(slice(None), 4),
        lambda x: nd.add(nd.full(3, 2), 2, out=x),
        lambda x: nd.full(3, 4).copyto(x),
    ],
)
def test_only_overwriting_the_whole_storage_mends_an_array(overwrite):
    x = nd.tile(failing(), 3)
    x[:2] = 1
    x += 1
    with pytest.raises(IndexError):
        x[0].asnumpy()
    overwrite(x)
    assert x.tolist() == [4, 4, 4]


def test_an_empty_array_is_not_failed():
    assert nd.empty((2, 3)).asnumpy().shape == (2, 3)


@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.__isub__(failing()),
        lambda w: w.__setitem__(nd.array([0, 9]), 5),
        lambda w: nd.gather_nd(nd.zeros(3), nd.array([[0, 9]]), out=w),
        lambda w: engine.push(explode, reads=[failing()], writes=[w]),
    ],
)
def test_a_missed_write_keeps_the_data_and_is_raised_once(write):
    weights = nd.ones(2)
    write(weights)
    with pytest.raises(IndexError, match="index 9"):
        weights.asnumpy()
    assert weights.tolist() == [1, 1]
    weights += 1
    assert weights.tolist() == [2, 2]


def test_raising_divides_earlier_dependents_from_later_ones_whenever_they_run():
    weights, held, loss = nd.ones(1), nd.zeros(1), failing()
    with Gate(writes=[held]):
        weights -= loss
        earlier = weights + held
        with pytest.raises(IndexError):
            loss.asnumpy()
        later = weights + held
    assert later.item() == 1
    with pytest.raises(IndexError):
        earlier.asnumpy()


def test_a_training_loop_can_catch_a_bad_batch_and_go_on():
    weights, table, caught = nd.zeros(1), nd.array([1, 10, 100]), []
    for batch in [0, 5, 1, -8, 2]:
        step = nd.gather_nd(table, nd.array([[batch]]))
        weights += step
        try:
            step.asscalar()
        except IndexError:
            caught.append(batch)
    assert (caught, weights.item()) == ([5, -8], 111)


def test_an_array_answers_for_each_write_that_it_missed():
    weights, first = nd.ones(1), failing(7)
    weights += first
    weights += failing(8)
    with pytest.raises(IndexError, match="index 7"):
        first.asnumpy()
    with pytest.raises(IndexError, match="index 8"):
        weights.asnumpy()
    assert weights.item() == 1


@pytest.mark.parametrize(
    "use", [lambda bad: nd.ones(1).__iadd__(bad), lambda bad: engine.push(print, [bad])]
)
def test_work_skipped_for_a_failure_already_raised_is_not_skipped_in_silence(use):
    bad = failing()
    with pytest.raises(IndexError):
        bad.asnumpy()
    use(bad)
    with pytest.raises(IndexError, match="index 9"):
        nd.waitall()


def test_a_closures_exception_keeps_its_type_and_traceback_on_every_read():
    x = nd.zeros(2)
    line = inspect.currentframe().f_lineno + 1
    engine.push(explode, writes=[x], name="loader")
    for _ in range(3):
        with pytest.raises(KeyError, match="boom") as caught:
            x.asnumpy()
        assert traceback.extract_tb(caught.tb)[-1].line == 'raise KeyError("boom")'
        assert len(caught.value.__notes__) == 1
        assert f"'loader', pushed at:\n  File \"{__file__}\", line {line}" in notes(caught.value)


class Picky(Exception):
    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code = code


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


@pytest.mark.parametrize(
    "make",
    [
        lambda: Picky(code=3),
        lambda: Frozen(3),
        lambda: FileNotFoundError(2, "gone", "a.txt"),
        lambda: ExceptionGroup("two", [KeyError(1), Picky(code=2)]),
        lambda: SystemExit(4),
    ],
)
def test_awkward_exceptions_survive_too(make):
    error, x = make(), nd.zeros(1)

    def fail(_):
        raise error

    engine.push(fail, writes=[x])
    seen = []
    for _ in range(2):
        with pytest.raises(type(error)) as caught:
            x.asnumpy()
        seen.append(caught.value)
    assert seen[0] is error
    assert (str(seen[1]), vars(seen[1])) == (str(error), vars(error))


def test_an_exception_that_cannot_be_copied_is_not_lost():
    class Stubborn(Exception):
        args = property(lambda self: ())

    def fail(_):
        raise Stubborn

    x = nd.zeros(1)
    engine.push(fail, writes=[x])
    with pytest.raises(Stubborn):
        nd.waitall()
    with pytest.raises(mx.PlaitError, match="raised Stubborn"):
        x.asnumpy()


def test_the_arrays_of_a_failed_closure_can_be_freed():
    gc.collect()
    before = engine.stats()["bytes_in_use"]

    def once():
        x = nd.zeros(100_000)

        def fail(view):
            raise KeyError(view, x)

        engine.push(fail, writes=[x])
        for _ in range(2):
            with pytest.raises(KeyError):
                x.asnumpy()

    for _ in range(5):
        once()
    until(lambda: (nd.waitall(), gc.collect(), engine.stats()["bytes_in_use"])[-1] <= before)


def test_a_var_carries_a_failure_until_it_is_raised():
    log, ran = engine.Var(), []
    engine.push(explode, writes=[log])
    skipped = engine.push(lambda: ran.append("skipped"), writes=[log])
    assert isinstance(skipped.exception(DEADLINE), KeyError)
    engine.push(lambda: ran.append("later"), writes=[log])
    engine.wait(log)
    assert ran == ["later"]


def test_waitall_raises_the_oldest_with_the_others_as_notes():
    index = nd.array([[7]])
    with Gate(writes=[index]):
        nd.gather_nd(nd.ones(3), index)
        failed = engine.stats()["failed"]
        failing(8)
        engine.push(explode)
        until(lambda: engine.stats()["failed"] == failed + 2)
    with pytest.raises(IndexError, match="index 7") as caught:
        nd.waitall()
    assert "index 8" in notes(caught.value)
    assert "KeyError: 'boom'" in notes(caught.value)
    nd.waitall()


def test_beyond_a_hundred_failures_are_counted():
    weights = nd.ones(1)
    results = [failing(10 + i) for i in range(130)]
    weights += results[-2]
    with pytest.raises(IndexError, match="index 139"):
        results[-1].asnumpy()
    with pytest.raises(IndexError, match="index 10 ") as caught:
        nd.waitall()
    assert notes(caught.value).count("failed too") == 99
    assert notes(caught.value).endswith("and 29 more")
    assert weights.item() == 1


def test_counted_failures_are_not_lost_when_the_listed_ones_have_been_raised():
    results = [failing() for _ in range(103)]
    until(lambda: engine.stats()["pending"] == 0)
    for result in results[:100]:
        with pytest.raises(IndexError):
            result.wait_to_read()
    with pytest.raises(mx.PlaitError, match="3 more tasks failed"):
        nd.waitall()


def test_a_failed_allocation_is_a_memory_error_and_the_engine_goes_on():
    for huge in (nd.zeros(2**58), nd.empty(2**58)):
        with pytest.raises(MemoryError, match=f"cannot allocate {2**60} bytes") as caught:
            huge[:3].asnumpy()
        assert isinstance(caught.value, mx.PlaitError)
    assert (nd.ones(1 << 20) + 1).sum().item() == 1 << 21


def test_a_failed_allocation_in_an_operator_written_in_python():
    tall, wide = nd.ones((2**23, 1), dtype="int8"), nd.ones((1, 2**24), dtype="int8")
    with pytest.raises(MemoryError, match="dot: "):
        nd.dot(tall, wide).wait_to_read()


@pytest.mark.not_under_tsan(reason="its shadow memory multiplies the peak")
def test_a_loop_that_keeps_failing_stays_bounded():
    run_script(
        """
        from support import peak_memory
        def peak_after(count):
            for _ in range(count):
                weights.__iadd__(nd.gather_nd(data, index))
            return peak_memory()
        weights, data, index = nd.ones(1), nd.ones(3), nd.array([[9]])
        early = peak_after(20_000)
        assert peak_after(150_000) - early < 10_000 * 1024
        try:
            nd.waitall()
        except IndexError as error:
            assert error.__notes__[-1] == "... and 169900 more"
        """,
        PLAIT_BACKLOG_MB="1",
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda x, other: x.__iadd__(1),
        lambda x, other: x.__iadd__(other),
        lambda x, other: x.__setitem__(slice(None), other),
    ],
)
def test_a_write_that_is_skipped_on_a_failed_array_adds_no_failure(write):
    x, other = failing(), nd.ones(1)
    engine.push(lambda _: 1 // 0, writes=[other]).exception(DEADLINE)
    with pytest.raises(IndexError):
        x.wait_to_read()
    write(x, other)
    nd.waitall()
    with pytest.raises((IndexError, ZeroDivisionError)):
        x.wait_to_read()


def test_a_skipped_closure_gives_the_oldest_failure_of_its_arrays():
    x, other = failing(), nd.ones(1)
    engine.push(lambda _: 1 // 0, writes=[other]).exception(DEADLINE)
    assert isinstance(engine.push(max, [x, other]).exception(DEADLINE), IndexError)
    nd.waitall()
