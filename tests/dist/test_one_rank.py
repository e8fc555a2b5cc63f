"""Without a launcher, the process is the only rank."""

import numpy as np
import pytest
from checks import assert_holds, raises
from support import DEADLINE, run_script

from plait import autograd, dist, engine, nd


def test_collectives_change_nothing():
    x = nd.array([1, 2])
    dist.allreduce(x, "mean")
    dist.broadcast(x)
    assert (dist.rank(), dist.size()) == (0, 1)
    assert_holds(x, [1, 2])


def test_it_is_imported_on_first_use_and_needs_no_mpi4py():
    run_script(
        """
        assert "plait.dist" not in sys.modules
        assert mx.dist.size() == 1
        """,
        before_import="import sys; sys.modules['mpi4py'] = None",
    )


@pytest.mark.parametrize(
    ("call", "kind", "fragment"),
    [
        (lambda: dist.allreduce(np.ones(2)), TypeError, "allreduce: x must be a Plait array"),
        (lambda: dist.allreduce(nd.ones(2), "avg"), ValueError, "'mean'"),
        (lambda: dist.allreduce(nd.ones(2), ["sum"]), ValueError, "op must be"),
        (lambda: dist.allreduce(nd.ones(2, dtype="int32"), "mean"), TypeError, "int32"),
        (lambda: dist.broadcast(nd.ones(2), 1), ValueError, "from 0 to 0, not 1"),
        (lambda: dist.broadcast(nd.ones(2), -1), ValueError, "not -1"),
        (lambda: dist.broadcast(nd.ones(2), 0.0), TypeError, "integer"),
    ],
)
def test_bad_arguments_are_refused_as_on_many_ranks(call, kind, fragment):
    with raises(kind, fragment):
        call()


def test_it_is_refused_on_a_recorded_array_and_inside_a_task():
    x = nd.ones(2)
    x.attach_grad()
    with autograd.record(), raises(RuntimeError, "while recording"):
        dist.allreduce(x)
    with raises(RuntimeError, "inside a task"):
        engine.push(lambda: dist.allreduce(x)).result(DEADLINE)
