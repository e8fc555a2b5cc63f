"""The `plait` command."""

import argparse
import sys
from collections.abc import Sequence

import plait
from plait import _run, doctor
from plait.stress import command as stress


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="plait", description=plait.__doc__)
    parser.add_argument("--version", action="version", version=f"plait {plait.__version__}")
    commands = parser.add_subparsers(required=True, metavar="command")
    stress.add_options(
        commands.add_parser(
            "stress", help="check the engine under load", description=stress.__doc__
        )
    )
    doctor.add_options(
        commands.add_parser(
            "doctor", help="show versions and devices, and test GPUs", description=doctor.__doc__
        )
    )
    _run.add_options(
        commands.add_parser("run", help="run an MXNet or NumPy script", description=_run.__doc__)
    )
    options = parser.parse_args(arguments)
    try:
        status: int = options.run(options)
    except KeyboardInterrupt:
        print("plait: interrupted", file=sys.stderr)
        return 130
    return status


if __name__ == "__main__":
    sys.exit(main())
