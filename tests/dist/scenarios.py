"""What `test_ranks.py` runs on every rank of one job, since starting a job is the slow part."""

import os
import sys
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from checks import DTYPES, assert_holds, raises
from support import DEADLINE, Gate, failing, in_thread, until

import plait as mx
from plait import autograd, dist, engine, nd
from plait.dist import _collectives

RANK, SIZE = dist.rank(), dist.size()
LAST = RANK == SIZE - 1
TOTAL = sum(range(SIZE))
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def barrier():
    """Of MPI's own, so that it is ordered with no collective of ours."""
    from mpi4py import MPI

    request = MPI.COMM_WORLD.Ibarrier()
    until(request.Test)


def mine(shape=3, **options):
    return nd.full(shape, RANK, **options)


@contextmanager
def fails_and_keeps(x, kind, *fragments):
    before = x.asnumpy()
    with raises(kind, *fragments):
        yield
        x.wait_to_read()
    assert_holds(x, before)


def values_of(rank, shape, dtype):
    values = np.random.default_rng(rank).uniform(0, 9, shape)
    return np.asarray(values > 4 if dtype == "bool" else values).astype(dtype)


@scenario
def every_reduction_combines_in_rank_order():
    ufuncs = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
    for dtype in DTYPES:
        for op in [*ufuncs, "mean"] if "float" in dtype else ufuncs:
            x = nd.array(values_of(RANK, (7, 13), dtype), dtype=dtype)
            dist.allreduce(x, op)
            total, *rest = (values_of(rank, (7, 13), dtype) for rank in range(SIZE))
            total = total.astype("float32" if dtype == "float16" else dtype)
            for values in rest:
                total = ufuncs.get(op, np.add)(total, values)
            assert_holds(x, (total / SIZE if op == "mean" else total).astype(dtype))


@scenario
def any_shape_goes_in_pieces():
    with mock.patch.object(_collectives, "PIECE_BYTES", 16):
        for shape in [(), (0,), (2, 0), (1,), (2,), (5, 7)]:
            x, y = mine(shape), nd.array(values_of(RANK, shape, "int8"), dtype="int8")
            dist.allreduce(x)
            dist.broadcast(y, root=1)
            assert_holds(x, np.full(x.shape, TOTAL, "float32"))
            assert_holds(y, values_of(1, shape, "int8").reshape(y.shape))


@scenario
def layouts_may_differ_and_what_lies_between_is_untouched():
    table = np.full((4, 6), -1.0)
    view = table[::-1, ::2] if LAST else table[:3, :4].T
    view[...] = np.arange(12).reshape(4, 3)
    x = nd.from_dlpack(view)
    dist.allreduce(x)
    assert_holds(x, SIZE * np.arange(12.0).reshape(4, 3))
    assert (table == -1).sum() == 12


@scenario
def calls_return_at_once_and_go_in_call_order_whichever_is_ready_first():
    first, second = mine(), mine() * 10
    with Gate(writes=[first if LAST else second]):
        dist.allreduce(first)
        dist.allreduce(second)
        assert_holds(nd.ones(2) + 1, [2, 2])
        barrier()
    assert_holds(first, [TOTAL] * 3)
    assert_holds(second, [10 * TOTAL] * 3)


@scenario
def a_collective_overlaps_the_rest_of_backward():
    early, late, scale = nd.ones(3), nd.ones(3), mine()
    early.attach_grad()
    late.attach_grad()
    with autograd.record():
        loss = (early * scale * late).sum()
    with Gate(writes=[early.grad]):
        loss.backward()
        dist.allreduce(late.grad)
        dist.allreduce(early.grad)
        assert_holds(late.grad, [TOTAL] * 3)
    assert_holds(early.grad, [TOTAL] * 3)


@scenario
def any_mismatch_is_an_error_on_every_rank():
    odd = f"rank {SIZE - 1} called"
    cases = [
        (mine((2, 3) if LAST else (3, 2)), dist.allreduce, "(2, 3)", "(3, 2)"),
        (mine(dtype="int32" if LAST else "float32"), dist.allreduce, "int32", "float32"),
        (mine(), lambda x: dist.allreduce(x, "max" if LAST else "sum"), "'max'", "'sum'"),
        (mine(), lambda x: dist.broadcast(x, int(LAST)), "root=1", "root=0"),
        (mine(), dist.broadcast if LAST else dist.allreduce, f"{odd} broadcast", "allreduce"),
    ]
    for x, collective, *fragments in cases:
        with fails_and_keeps(x, ValueError, "disagree", odd, "scenarios.py", *fragments):
            collective(x)


@scenario
def a_failed_input_is_named_on_every_rank_and_spares_the_next_collective():
    for context in (mx.cpu(), mx.gpu()):
        with context:
            x, after = failing(77) if LAST else mine(1), mine()
        dist.allreduce(x)
        dist.allreduce(after)
        assert_holds(after, [TOTAL] * 3)
        with raises(IndexError if LAST else RuntimeError, "gather_nd", "77") as caught:
            x.wait_to_read()
        if not LAST:
            assert f"rank {SIZE - 1} has an array that failed" in str(caught.value)
            assert_holds(x, [RANK])


@scenario
def a_refused_call_keeps_the_ranks_in_step():
    x = mine()
    with fails_and_keeps(x, ValueError if LAST else RuntimeError, "op must be", "'median'"):
        dist.allreduce(x, "median" if LAST else "sum")
    with raises(TypeError, "Plait array"):
        dist.broadcast([RANK])


@scenario
def an_interrupted_call_keeps_the_ranks_in_step():
    x = mine()
    if LAST:
        interrupting = mock.patch("plait._core.push", side_effect=KeyboardInterrupt)
        with interrupting, pytest.raises(KeyboardInterrupt):
            dist.allreduce(x)
    else:
        with fails_and_keeps(x, RuntimeError, "KeyboardInterrupt"):
            dist.allreduce(x)


@scenario
def gpu_arrays_go_through_the_host():
    x = mine((2, 3), ctx=mx.cpu() if LAST else mx.gpu(1))
    dist.allreduce(x[1])
    assert_holds(x + 0, [[RANK] * 3, [TOTAL] * 3])
    odd = mine(1 + LAST, ctx=mx.gpu())
    with fails_and_keeps(odd, ValueError, "(1,)", "(2,)"):
        dist.allreduce(odd)


@scenario
def in_sync_mode_the_call_finishes_and_fails():
    x, odd = mine(), mine(1 + LAST)
    with engine.sync():
        dist.allreduce(x)
        assert engine.stats()["pending"] == 0
        with raises(ValueError, "disagree"):
            dist.allreduce(odd)
    assert_holds(x, [TOTAL] * 3)


@scenario
def a_rank_that_runs_ahead_is_slowed():
    def run():
        total = nd.zeros(1)
        for _ in range(12):
            x = nd.ones(2**16)
            dist.allreduce(x)
            total += x[-1]
        return total

    slowed = engine.stats()["slowed"]
    if LAST:
        barrier()
    running = in_thread(run)
    if not LAST:
        until(lambda: engine.stats()["slowed"] > slowed)
        barrier()
    assert_holds(running.result(DEADLINE), [12 * SIZE])


@scenario
def waiting_for_a_late_rank_sleeps():
    x = mine()
    with mock.patch.object(time, "sleep", wraps=time.sleep) as sleep:
        if not LAST:
            dist.allreduce(x)
            until(lambda: mock.call(5e-3) in sleep.call_args_list)
        barrier()
    if LAST:
        dist.allreduce(x)
    assert_holds(x, [TOTAL] * 3)


def main():
    for function in SCENARIOS:
        function()
        after = mine()
        dist.allreduce(after)
        assert_holds(after, [TOTAL] * 3)
        nd.waitall()
        os.write(sys.stdout.fileno(), f"{function.__name__}\n".encode())


if __name__ == "__main__":
    main()
