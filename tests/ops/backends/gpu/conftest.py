import pytest

from plait.ops.backends.gpu import commands

from . import catalogue
from .host_device import HostDevice, Program

# Whether threads and blocks run backwards, and the limit on a grid.
SCHEDULES = {"forwards": (False, commands.MAX_BLOCKS), "cramped-backwards": (True, 3)}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def program(request, server):
    """A kernel is compiled when first launched. But one batch is much quicker than many, so a test
    module can name its kernels in advance, by emitting them in a function `emit_kernels(steps)`."""
    if hasattr(request.module, "emit_kernels"):
        server.add(each.kernel for each in catalogue.launches(request.module.emit_kernels))
    return server


@pytest.fixture(params=SCHEDULES)
def device(request, program, monkeypatch):
    backwards, blocks = SCHEDULES[request.param]
    monkeypatch.setattr(commands, "MAX_BLOCKS", blocks)
    with HostDevice(program, backwards) as device:
        yield device
