"""Debug mode."""

import ctypes
import traceback
from concurrent.futures import Future

import numpy as np
import pytest
from checks import assert_holds, raises
from materialise import contiguous, mapped, with_values
from ops.test_conformance import as_list, each
from plait.nd import NDArray
from support import DEADLINE, failing, in_thread, run_script

import plait as mx
from plait import autograd, engine, nd
from plait.ops.core.declaration import ND, OPERATORS, operators_of
from plait.ops.core.samples import Data
from plait.ops.dispatch.binding import bind


def test_errors_are_raised_by_the_call_and_a_closure_has_its_own_frames():
    def divide(view):
        divisor = 0
        return 1 / divisor

    with engine.debug():
        with raises(IndexError, "gather_nd: index 9"):
            failing()
        with pytest.raises(ZeroDivisionError) as caught:
            engine.push(divide, reads=[nd.ones(1)])
    frames = [frame for frame, _ in traceback.walk_tb(caught.tb)]
    assert frames[0].f_code.co_filename == __file__
    assert frames[-1].f_locals["divisor"] == 0


def test_pdb_stops_inside_a_closure():
    result = run_script(
        """
        import io, pdb
        def double(a, out):
            commands = io.StringIO("p a.tolist()\\nnext\\ncontinue\\n")
            pdb.Pdb(stdin=commands, stdout=sys.stdout, nosigint=True).set_trace()
            out[...] = a * 2
        out = nd.zeros(2)
        engine.push(double, [nd.ones(2)], [out])
        print(out.tolist())
        """,
        PLAIT_DEBUG="1",
    )
    assert "[1.0, 1.0]" in result.stdout
    assert result.stdout.endswith("[2.0, 2.0]\n")


def test_the_setting_holds_on_every_thread_and_a_block_on_its_own():
    script = """
        print(in_thread(lambda: nd.empty(1, dtype="int32").item()).result())
        try:
            nd.zeros(1) / 0
        except FloatingPointError:
            print("found")
    """
    assert run_script(script, PLAIT_DEBUG="1").stdout == "-1\n"
    assert run_script(script, PLAIT_DEBUG="nan").stdout == "-1\nfound\n"
    assert "'0', '1' or 'nan', not 'yes'" in run_script("", PLAIT_DEBUG="yes", status=1).stderr

    def undefined():
        return (nd.zeros(1) / 0).item()

    with engine.debug(check_nan=True), engine.debug():
        assert np.isnan(in_thread(undefined).result(DEADLINE))
        with pytest.raises(FloatingPointError):
            undefined()
    assert np.isnan(undefined())


def test_fresh_memory_is_poisoned():
    with engine.debug(check_nan=True):
        assert np.isnan(nd.empty((3, 200)).asnumpy()).all()
        assert_holds(nd.empty(2, dtype="int64"), [-1, -1], "int64")


def test_the_first_nan_is_named_and_changes_nothing():
    x = nd.array([1, 0])
    x.attach_grad()
    with engine.debug(check_nan=True):
        assert np.isnan((nd.full(1, np.nan) + nd.array([np.nan]) * 2).item())
        with raises(FloatingPointError, "divide: it produced a NaN at (1,)", "from 0.0 to 1.0"):
            x /= x
        with autograd.record():
            y = nd.sqrt(x) * 0
        with raises(FloatingPointError, "produced a NaN at (1,)"):
            y.backward()
        with raises(FloatingPointError, "the closure put a NaN in writes[0]"):
            engine.push(lambda out: out.fill(np.nan), writes=[nd.zeros(2)])
    assert_holds(x, [1, 0])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_poison_neither_hides_a_closures_nan_nor_counts_as_one(dtype):
    with engine.debug(check_nan=True):
        out = nd.empty((2, 4), dtype=dtype)[:, ::2]
        engine.push(lambda view: view[0].fill(1), writes=[out])
        with raises(FloatingPointError, "the closure put a NaN in writes[0]"):
            engine.push(lambda view: view[0].fill(np.nan), writes=[out])


def poke(view, offset):
    """Writes a byte at any distance from a view, as native code can."""
    ctypes.memset(np.asarray(view).ctypes.data + offset, 1, 1)


@pytest.mark.parametrize(
    ("closure", "finding"),
    [
        (lambda a, out, kept: poke(out, out.nbytes), "wrote past writes[0], of shape (2,)"),
        (lambda a, out, kept: poke(out, -1), "wrote before writes[0]"),
        (lambda a, out, kept: poke(a, a.nbytes + 1000), "wrote past reads[0]"),
        (lambda a, out, kept: poke(a, 0), "changed reads[0], of shape (3,). Declare it in writes"),
        (lambda a, out, kept: kept.append(a[1:]), "kept a view of reads[0]"),
        (lambda a, out, kept: kept.append(out), "kept a view of writes[0]"),
    ],
)
def test_a_closure_that_breaks_the_rules_is_reported(closure, finding):
    a, kept = nd.ones(3), []
    with engine.debug(), raises(RuntimeError, finding) as caught:
        engine.push(lambda *views: closure(*views, kept), [a], [nd.zeros(2)], name="culprit")
    assert "'culprit', pushed at" in caught.value.__notes__[0]
    assert_holds(a, [1, 1, 1])


def test_closures_that_keep_the_rules_work_as_usual():
    def through_overlapping_writes(before, left, right):
        left += 1
        right += before[1:]
        cycle = [right]
        cycle.append(cycle)
        return {"view": left}

    def later(out):
        out += 1
        return finished

    finished = Future()
    finished.set_result("done")
    x = nd.array([1, 2, 3])
    with engine.debug():
        result = engine.push(through_overlapping_writes, [x], [x[:2], x[1:]]).result()
        assert engine.push(later, writes=[x[1:]]).result() == "done"
        returned = engine.push(lambda a, nothing: a, [x, nd.zeros((0, 2))]).result()
    assert (result["view"].tolist(), returned.tolist()) == ([2, 5], [2, 6, 7])


def subtracts(steps, lhs, rhs, out):
    steps.elementwise("subtract", (lhs, rhs), out)


def stops_short(steps, lhs, rhs, out):
    steps.elementwise("add", (lhs.narrow(0, 0, 2), rhs.narrow(0, 0, 2)), out.narrow(0, 0, 2))


def overruns(steps, lhs, rhs, out):
    steps.copy(steps.constant(2, out.dtype), out.narrow(0, 0, 4))


@pytest.mark.parametrize("epsilons", [0, 4])
@pytest.mark.parametrize(
    ("kernel", "finding"),
    [
        (subtracts, "gave 0.0 at (0,) where the reference gives 2.0, and 3 of 3"),
        (stops_short, "gave nan at (2,)"),
        (overruns, "wrote outside its output"),
    ],
)
def test_a_wrong_kernel_is_reported_and_stores_nothing(kernel, finding, epsilons):
    def rule(lhs, rhs):
        return OPERATORS["add"].rule(lhs, rhs)._replace(kernel=kernel)

    broken, x = bind(OPERATORS["add"]._replace(rule=rule, epsilons=epsilons), NDArray), nd.ones(3)
    with engine.debug(), raises(RuntimeError, "add: ", finding):
        broken(x, x, out=x)
    assert_holds(x, [1, 1, 1])


@each(operators_of(ND))
def test_every_operator_gives_the_same_bits_and_no_false_alarm(operator, rng):
    """Floats of both signs cancel, so this is harder on a comparison than the samples are."""
    function = bind(operator, NDArray)

    def run(values):
        args, kwargs = mapped(values, np.ndarray, contiguous)
        mx.random.seed(7)
        with autograd.train_mode():
            return [result.asnumpy().tobytes() for result in as_list(function(*args, **kwargs))]

    def signed(data):
        if data.tame and data.dtype.kind == "f" and not data.prepare:
            return data._replace(prepare=lambda values: (values - 0.055) * 20)
        return data

    samples = list(operator.samples())
    for at in rng.permutation(len(samples))[:12]:
        values = with_values(mapped(samples[at], Data, signed), rng)
        with engine.debug():
            checked = run(values)
        assert checked == run(values), samples[at]
