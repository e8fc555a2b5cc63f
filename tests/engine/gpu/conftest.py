import pytest
from gpus import simulated_gpus

import plait as mx
from plait.engine.gpu.device import open_device


@pytest.fixture
def gpu():
    """The first of two fresh simulated GPUs, as the default context."""
    with simulated_gpus(), mx.gpu(0):
        yield open_device(mx.gpu(0))
