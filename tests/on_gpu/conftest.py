"""These tests run with a GPU as the default context: simulated, unless PLAIT_TEST_DEVICE=gpu."""

from contextlib import nullcontext

import pytest
from gpus import simulated_gpus
from support import ON_HARDWARE

import plait as mx


@pytest.fixture(scope="module")
def devices():
    with nullcontext() if ON_HARDWARE else simulated_gpus():
        yield [mx.gpu(i) for i in range(max(mx.context.num_gpus(), 1))]


@pytest.fixture(autouse=True)
def on_gpu(devices):
    with devices[-1]:
        yield


@pytest.fixture
def either_path():
    """Nothing on a GPU is inline."""
