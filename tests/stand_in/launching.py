"""The environment in which a program finds the stand-ins in place of a card."""

import os
from pathlib import Path

from . import building

STARTUP = Path(__file__).resolve().parent / "startup"


def environment(gpus=1):
    """This process's own, changed so. Every Python started in it compiles kernels for the host."""
    changed = {name: text for name, text in os.environ.items() if name != "PLAIT_SIMULATE_GPUS"}
    for name, folder in (("LD_LIBRARY_PATH", building.driver_folder()), ("PYTHONPATH", STARTUP)):
        changed[name] = os.pathsep.join(filter(None, (str(folder), changed.get(name))))
    changed["PLAIT_STAND_IN_GPUS"] = str(gpus)
    return changed
