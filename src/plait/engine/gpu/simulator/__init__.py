"""The GPUs of `PLAIT_SIMULATE_GPUS`. Their driver is in `native/`, and `xp` stands in for CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager

from plait import _core


class ForeignMemory:
    """Host memory that stands for another library's device memory, for as long as this lives."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self._place, self._owner = (address, size), owner
        self._unregister = _core.simulator.unregister_memory  # modules may be gone at exit
        _core.simulator.register_memory(address, size)

    def __del__(self) -> None:
        self._unregister(*self._place)


@contextmanager
def stalled() -> Iterator[None]:
    """For tests: in this block the simulated devices take work, but do none."""
    _core.simulator.stall()
    try:
        yield
    finally:
        _core.simulator.resume()
