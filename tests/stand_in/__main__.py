"""Runs a program on stand-in GPUs, which run Plait's real kernel sources on the host."""

import argparse
import os
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from stand_in import launching  # noqa: E402

parser = argparse.ArgumentParser(prog="python tests/stand_in", description=__doc__)
parser.add_argument("--gpus", type=int, default=1)
parser.add_argument("--cupy", action="store_true", help="let closures use the real CuPy")
parser.add_argument("program")
parser.add_argument("arguments", nargs=argparse.REMAINDER)
options = parser.parse_args()
if options.cupy:
    os.environ["PLAIT_STAND_IN_CUPY"] = "1"
try:
    command = [options.program, *options.arguments]
    os.execvpe(options.program, command, launching.environment(options.gpus))
except OSError as error:
    parser.error(f"cannot run {options.program}: {error.strerror}")
