"""Runs the tests on an installed Plait, with the oldest or the newest of what it depends on."""

import argparse
import tomllib

from builds import ROOT
from check_package import install, run


def oldest_requirements() -> list[str]:
    """The lower bounds in pyproject.toml, exactly."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [f"{each.replace('>=', '==')}.*" for each in project["dependencies"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("end", choices=["oldest", "newest"])
    parser.add_argument("python", help="the interpreter to test with")
    parser.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    pins = oldest_requirements() if options.end == "oldest" else []
    home = ROOT / "build" / options.end
    # The objects of `make build` are left alone.
    own_objects = f"--config-settings=build-dir={home / 'objects'}"
    commands = install(home, options.python, ROOT, own_objects, "--group", "test", *pins)
    run(commands / "plait", "doctor")
    run(commands / "python", "-m", "pytest", *options.pytest_arguments)


if __name__ == "__main__":
    main()
