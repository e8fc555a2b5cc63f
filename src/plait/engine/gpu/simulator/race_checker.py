"""Finds two conflicting accesses to device memory that nothing orders.

It works on vector clocks, from the calls that the driver is given alone. So it reports a race
whether or not the simulated streams happen to run it in the wrong order.
"""

from typing import NamedTuple

from plait.engine._errors import DeviceError

Clock = dict[str, int]
"""For each stream, how many of its operations are known to have finished."""


class RaceError(DeviceError):
    pass


class Access(NamedTuple):
    stream: str
    tick: int
    action: str

    def __str__(self) -> str:
        return f"the {self.action} by operation {self.tick} of {self.stream}"


def merge(clock: Clock, other: Clock) -> None:
    for stream, tick in other.items():
        if tick > clock.get(stream, 0):
            clock[stream] = tick


class History:
    """The accesses to one buffer that a new one must come after."""

    def __init__(self, buffer_name: str) -> None:
        self._name = buffer_name
        self._write: Access | None = None
        self._reads: dict[str, Access] = {}
        self._is_freed = False

    def read(self, access: Access, clock: Clock) -> None:
        self._check(access, [self._write], clock)
        self._reads[access.stream] = access

    def write(self, access: Access, clock: Clock) -> None:
        self._check(access, [self._write, *self._reads.values()], clock)
        self._write, self._reads = access, {}

    def free(self, host_clock: Clock) -> None:
        self._check("freeing it", [self._write, *self._reads.values()], host_clock)
        self._is_freed = True

    def _check(self, new: Access | str, earlier: list[Access | None], clock: Clock) -> None:
        if self._is_freed:
            raise RaceError(f"use after free of {self._name}: {new}")
        for access in earlier:
            if access is not None and clock.get(access.stream, 0) < access.tick:
                raise RaceError(f"race on {self._name}: nothing orders {new} after {access}")
