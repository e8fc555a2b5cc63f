"""`plait run --profile`: a profile from the import of Plait to the end of the process."""

import os
from pathlib import Path

from plait._atomic import check_writable
from plait.engine._exit import after_shut_down
from plait.profiler._profile import Profile, format_of


def prepare(path: str) -> dict[str, str]:
    """Returns the environment variable that makes this process's next program record a profile.

    A bad path raises here, before the run and not after it.
    """
    format_of(Path(path))
    check_writable(path)
    return {"_PLAIT_PROFILE": f"{os.getpid()}:{Path(path).absolute()}"}


def begin(setting: str) -> None:
    """Starts the profile, unless this is a child process that has merely inherited the setting."""
    process, _, name = setting.partition(":")
    if process != str(os.getpid()):
        return
    profile, path = Profile(), Path(name)

    def end() -> None:
        if process == str(os.getpid()):
            profile._write_at_exit(path, format_of(path))

    after_shut_down.append(end)
    profile._start()
