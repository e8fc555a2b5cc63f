"""`plait run --profile`: a profile from the import of Plait to the end of the process."""

import os
from pathlib import Path

from plait.engine import _lifecycle
from plait.profiler._profile import Profile, format_of


def prepare(path: str) -> dict[str, str]:
    """The environment for the Python that this process is about to become.

    An empty profile is saved first. That finds a bad path before the run and not after it, and
    leaves no older profile to be mistaken for that of a script that never got to import Plait.
    """
    Profile().save(path)
    return {"_PLAIT_PROFILE": f"{os.getpid()}:{Path(path).absolute()}"}


def begin(setting: str) -> None:
    """Child processes inherit the setting, and must leave the file alone."""
    process, _, name = setting.partition(":")
    if process != str(os.getpid()):
        return
    profile, path = Profile(), Path(name)

    def end() -> None:
        if process == str(os.getpid()):
            profile._write_at_exit(path, format_of(path))

    _lifecycle.after_shut_down.append(end)
    profile._start()
