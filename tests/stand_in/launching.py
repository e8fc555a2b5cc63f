"""The environment in which a program finds the stand-ins in place of a card."""

import os
import subprocess
import sys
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


def run(*arguments, gpus=1, timeout=100, **settings):
    """Runs Python there, and returns the finished process with its two outputs as one."""
    return subprocess.run(
        [sys.executable, "-X", "faulthandler", *map(str, arguments)],
        env={**environment(gpus), **settings},
        cwd=building.ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
    )


def run_pytest(*arguments, timeout=600):
    """A process that has loaded a driver keeps it, so tests on the stand-in need their own."""
    options = ("-q", "-p", "no:cacheprovider", f"--timeout={timeout}")
    result = run("-m", "pytest", *options, *arguments, timeout=timeout)
    assert result.returncode == 0, result.stdout[-20_000:]
