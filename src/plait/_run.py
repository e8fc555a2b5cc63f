"""Runs a script as `python` would, except that `import mxnet` gives Plait.

With --numpy, so does the script's own `import numpy`.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import NoReturn

from plait import _mxnet


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (script | -m module) [argument ...]"
    parser.allow_abbrev = False  # or a script's own `--s` could be refused as ambiguous
    parser.add_argument("--numpy", action="store_true", help="make `import numpy` give plait.np")
    parser.add_argument("--sync", action="store_true", help="finish each call before it returns")
    parser.add_argument("--debug", action="store_true", help="as --sync, and check every kernel")
    parser.add_argument("--profile", metavar="FILE", help="save a profile: .html, .json or .dot")
    parser.add_argument("-m", action="store_true", dest="is_module", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.set_defaults(run=run, refuse=parser.error)


def settings_for(options: argparse.Namespace) -> dict[str, str]:
    """Turns the options into environment variables, so that child processes inherit them."""
    settings = {}
    if options.sync:
        settings["PLAIT_ENGINE"] = "sync"
    if options.debug:
        settings["PLAIT_DEBUG"] = "1"
    return settings


def run(options: argparse.Namespace) -> NoReturn:
    """Replaces this process by a new Python, which reads the settings afresh.

    The script's tracebacks then show none of our frames.
    """
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        options.refuse("name a script, or -m and a module")
    folders = [str(Path(_mxnet.__file__).with_name("path")), os.environ.get("PYTHONPATH")]
    if options.numpy:
        folders.insert(0, str(Path(__file__).with_name("np") / "_trial" / "path"))
    search_path = os.pathsep.join(filter(None, folders))
    environment = {**os.environ, **settings_for(options), "PYTHONPATH": search_path}
    if options.profile is not None:
        from plait.profiler import _whole_run

        try:
            environment |= _whole_run.prepare(options.profile)
        except (OSError, ValueError) as error:
            options.refuse(f"--profile: {error}")
    command = [sys.executable, "-m" if options.is_module else "--", *program]
    os.execve(sys.executable, command, environment)
