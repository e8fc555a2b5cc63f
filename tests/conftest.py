import os
import random

import numpy as np
import pytest

import plait
import plait.np  # so that OPERATORS has both faces, whichever tests are collected
from plait import _core
from plait.ops.backends.cpu.steps import CpuSteps

# In the environment, so that the processes of a parallel run share it.
SEED = int(os.environ.setdefault("PLAIT_TEST_SEED", str(random.randrange(2**31))))


def pytest_report_header():
    return f"seed: {SEED} (set PLAIT_TEST_SEED to repeat a run)"


@pytest.fixture
def rng():
    print(f"PLAIT_TEST_SEED={SEED}")
    return np.random.default_rng(SEED)


@pytest.fixture(autouse=True)
def no_failure_is_left_behind():
    """Also makes a late failure count against the test that caused it."""
    plait.random.seed(SEED)
    yield
    plait.nd.waitall()


@pytest.fixture(params=["inline", "queued"])
def either_path(request):
    """Runs a test with cheap operators inline, as usual, and with every one on the queue."""
    if request.param == "inline":
        yield
        return
    previous = _core.swap_inline_limit(-1)
    yield
    _core.swap_inline_limit(previous)


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, monkeypatch):
    """Plans are made for each set of vector instructions that this processor has."""
    monkeypatch.setattr(CpuSteps, "instruction_set", request.param)
    _core.forget_plans()
    yield
    _core.forget_plans()
