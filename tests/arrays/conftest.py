import pytest
from gpus import simulated_gpus

import plait as mx


@pytest.fixture(params=["cpu", "gpu"])
def context(request):
    """The default context: the host, and then a simulated GPU."""
    with simulated_gpus(), mx.Context(request.param) as context:
        yield context
