"""Builds the sdist and from it the wheel, and tries the wheel in a clean environment.

With "all" it also tries the sdist, and the last commit by its git URL. Each compiles the core anew.
"""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path, PurePath

from builds import ROOT, sources, without_settings

IMPORT_EVERY_MODULE = """
import importlib, pkgutil, plait
names = [module.name for module in pkgutil.walk_packages(plait.__path__, "plait.")]
print("Imported", len([importlib.import_module(name) for name in names]), "modules")
"""


def run(*command: object, cwd: Path = ROOT) -> None:
    environment = {k: v for k, v in without_settings().items() if k != "PYTHONPATH"}
    if subprocess.run([*map(str, command)], cwd=cwd, env=environment).returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))[:300]}")


def install(home: Path, python: str, *requirements: object) -> Path:
    """Makes an environment that has nothing else, and returns the folder of its commands."""
    run(python, "-m", "venv", "--clear", "--without-pip", home)
    commands = home / "bin"
    run(
        sys.executable, "-m", "pip", "--python", commands / "python", "install", "-q", *requirements
    )
    return commands


def shipped() -> set[str]:
    """All that is in the package's folder but the C++."""
    paths = (PurePath(name) for name in sources() if name.startswith("src/"))
    return {str(path.relative_to("src")) for path in paths if path.suffix not in (".cpp", ".h")}


def check_contents(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.endswith("/")}
    metadata = {name for name in names if ".dist-info/" in name}
    core = {name for name in names if PurePath(name).match("plait/_core.*.so")}
    if not any(name.endswith("/LICENSE") for name in metadata):
        sys.exit("The wheel has no licence.")
    if wrong := (names - metadata - core) ^ shipped():
        sys.exit(f"The wheel should have these and does not, or the reverse: {sorted(wrong)}")


def try_out(home: Path, requirement: object) -> None:
    print(f"Installing {requirement}", flush=True)
    commands = install(home, sys.executable, requirement)
    run(commands / "python", "-W", "error", "-c", IMPORT_EVERY_MODULE, cwd=home)
    run(commands / "plait", "doctor", cwd=home)
    run(commands / "plait", "stress", cwd=home)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installs", nargs="?", choices=["wheel", "all"], default="wheel")
    installs = parser.parse_args().installs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
        (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
        print(*(f"{each.name}: {each.stat().st_size:,} bytes" for each in (sdist, wheel)), sep="\n")
        check_contents(wheel)
        for requirement in (wheel, sdist, f"git+{ROOT.as_uri()}") if installs == "all" else [wheel]:
            try_out(folder / "environment", requirement)


if __name__ == "__main__":
    main()
