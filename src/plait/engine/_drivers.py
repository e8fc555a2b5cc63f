"""Drivers: what a kind of device supplies to the rest of Plait."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from plait import _core
from plait.engine._errors import DeviceError


class Driver(NamedTuple):
    xp: ModuleType
    """The array library that references are run with."""
    memory: _core.Memory


HOST = Driver(np, _core.host_memory)


def open_driver(device_type: str, device_id: int) -> Driver:
    """The driver of a device, or an error that says why it cannot be used."""
    if device_type == "cpu":
        return HOST
    raise DeviceError(
        f"{device_type}({device_id}) cannot be used: this version of Plait runs on the CPU only. "
        "Use plait.cpu()"
    )
