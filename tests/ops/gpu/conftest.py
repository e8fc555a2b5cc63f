import pytest

from plait.ops.backends.gpu import launch

from .host_device import HostDevice, Program

# Whether threads and blocks run backwards, the kernels' limit on a block, and ours on a grid.
SCHEDULES = {
    "forwards": (False, 1024, launch.MOST_BLOCKS),
    "backwards": (True, 1024, launch.MOST_BLOCKS),
    "cramped-forwards": (False, 7, 3),
    "cramped-backwards": (True, 32, 2),
}


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    return Program(tmp_path_factory.mktemp("cuda"))


@pytest.fixture(params=SCHEDULES)
def device(request, program, monkeypatch):
    backwards, threads, blocks = SCHEDULES[request.param]
    monkeypatch.setattr(launch, "MOST_BLOCKS", blocks)
    with HostDevice(program, backwards, threads) as device:
        yield device
