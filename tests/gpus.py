"""Two simulated GPUs for a test, in a process that was not started with any."""

from contextlib import contextmanager
from unittest import mock

import plait as mx
from plait import _core
from plait.engine.gpu import device


@contextmanager
def simulated_gpus():
    settings = device.settings._replace(simulated_gpus=2)
    with mock.patch.multiple(device, settings=settings, _devices={}):
        _core.forget_plans()
        try:
            yield
            mx.nd.waitall()
        finally:
            _core.drain()
            _core.forget_plans()
