"""Two simulated GPUs for a test, in a process that was not started with any."""

from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import plait as mx
from plait import _core
from plait.engine.gpu import device


@contextmanager
def driver_calls():
    """Afterwards, the stream of each call that the block made, by the driver's function."""
    streams = defaultdict(list)
    _core.simulator.start_log()
    try:
        yield streams
    finally:
        for function, stream in _core.simulator.stop_log():
            streams[function].append(stream)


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
            for opened in device._devices.values():
                opened.native.close()
