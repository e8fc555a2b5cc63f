"""Checks Plait on a real GPU in under eight minutes, with what is installed and no network.

Name stages to run only those, as in `make gpu-check STAGES="stress benchmark"`.
"""

import argparse
import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src" / "plait"
BUILD = ROOT / "build" / "gpu-check"
TOTAL_SECONDS = 470

PYTHON = sys.executable
STRESS = [PYTHON, "-m", "plait", "stress", "--device", "gpu"]
SANITIZED = ["pipeline-small", "pipeline-real", "pipeline-training"]
OPTIONAL = {
    "scipy_openblas32": "matrix products on the CPU will fail",
    "torch": "the benchmark will leave PyTorch out",
    "xdist": "the tests will run one at a time, and may run out of time",
}

Command = list[str]


class MissingError(Exception):
    """Something that is needed is not on this machine."""


class FailedError(Exception):
    """A command failed, or ran out of time."""


class Stage(NamedTuple):
    commands: Callable[[], list[Command]]
    reserved_seconds: int
    """What earlier stages must leave for this one. It may use whatever they did not."""


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def require_modules(*modules: str) -> None:
    if missing := [module for module in modules if not installed(module)]:
        raise MissingError(f"{PYTHON} cannot import {', '.join(missing)}")


def find_tool(name: str) -> str:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"))
    folders = [str(Path(PYTHON).parent), *os.get_exec_path(), str(toolkit / "bin")]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    raise MissingError(f"{name} is not on the PATH")


def pytest(path: str, *options: str) -> Command:
    require_modules("pytest", "pytest_timeout", "hypothesis")
    # Most of the time goes on compiling CuPy's kernels, which a process does one at a time.
    workers = ["-n", str(min(os.cpu_count() or 1, 8))] if installed("xdist") else []
    return [PYTHON, "-m", "pytest", "-q", str(ROOT / path), *workers, *options]


def under_sanitizer() -> list[Command]:
    """One pass of each pipeline, for bad addresses, races in shared memory and bad barriers."""
    # CUDA calls that fail are left to CuPy, which expects some to and raises for the rest.
    sanitizer = [find_tool("compute-sanitizer"), "--error-exitcode=1", "--report-api-errors=no"]
    one_pass = [*STRESS, *SANITIZED, "--seconds", "0.001", "--patience", str(TOTAL_SECONDS)]
    return [
        [*sanitizer, "--target-processes=all", f"--tool={tool}", *one_pass]
        for tool in ("memcheck", "racecheck", "synccheck")
    ]


STAGES = {
    "tests": Stage(lambda: [pytest("tests", "-m", "gpu", "-k", "not device_debug")], 40),
    "conformance": Stage(lambda: [["env", "PLAIT_TEST_DEVICE=gpu", *pytest("tests/on_gpu")]], 100),
    "stress": Stage(lambda: [STRESS], 60),
    "sanitizer": Stage(under_sanitizer, 60),
    "reductions": Stage(lambda: [pytest("tests", "-m", "gpu", "-k", "device_debug")], 45),
    "benchmark": Stage(lambda: [[PYTHON, str(ROOT / "benchmarks" / "gpu.py")]], 40),
}


def environment(home: Path) -> dict[str, str]:
    paths = filter(None, [str(home), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}


def run(command: Command, home: Path, deadline: float) -> None:
    """Runs in `home`, so that even a test that sets its own PYTHONPATH finds Plait there."""
    print("$", shlex.join(command), flush=True)
    process = subprocess.Popen(command, cwd=home, env=environment(home), process_group=0)
    try:
        status = process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        raise FailedError("it ran out of time") from None
    finally:
        with suppress(ProcessLookupError):  # what it started would keep the GPU busy
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if status:
        raise FailedError(f"exit status {status}")


def prepare(deadline: float) -> Path:
    """The folder to run in, from which `import plait` gives this checkout's code."""
    spec = importlib.util.find_spec("plait")
    if not (spec and spec.origin and Path(spec.origin).resolve().parent == SOURCE):
        return build(deadline)
    # An editable install. It takes precedence over any path, so its core is the one that runs.
    folders = map(Path, spec.submodule_search_locations or ())
    cores = [core.stat().st_mtime for folder in folders for core in folder.glob("_core.*.so")]
    if not cores:
        return build(deadline)
    if any(path.stat().st_mtime > max(cores) for path in native_sources()):
        raise FailedError("the compiled core is older than its sources. Run `make build`")
    return ROOT


def native_sources() -> list[Path]:
    return [*SOURCE.rglob("*.cpp"), *SOURCE.rglob("*.h")]


def build(deadline: float) -> Path:
    """With CMake alone, since pip would want the network, or a write to the user's packages."""
    require_modules("numpy", "nanobind")
    cmake, objects, site = find_tool("cmake"), BUILD / "objects", BUILD / "site"
    nanobind = subprocess.check_output([PYTHON, "-m", "nanobind", "--cmake_dir"], text=True)
    options = [f"-DPython_EXECUTABLE={PYTHON}", f"-Dnanobind_DIR={nanobind.strip()}"]
    with suppress(MissingError):  # CMake then uses make
        options += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={find_tool('ninja')}"]
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(SOURCE, site / "plait", ignore=shutil.ignore_patterns("__pycache__"))
    for arguments in (
        ["-S", str(ROOT), "-B", str(objects), "-DCMAKE_BUILD_TYPE=Release", *options],
        ["--build", str(objects), "--parallel", str(os.cpu_count() or 1)],
        ["--install", str(objects), "--prefix", str(site)],
    ):
        run([cmake, *arguments], ROOT, deadline)
    return site


def require_gpu(home: Path) -> None:
    doctor = [PYTHON, "-m", "plait", "doctor", "--json"]
    result = subprocess.run(doctor, cwd=home, env=environment(home), capture_output=True, text=True)
    if result.returncode:
        raise FailedError(f"`plait doctor` failed:\n{result.stderr}")
    report = json.loads(result.stdout)
    if problem := report["gpu_problem"]:
        raise MissingError("there is no usable GPU: {cause}. {remedy}".format_map(problem))
    if report["gpus"][0]["simulated"]:
        raise MissingError("simulated GPUs say nothing about a card. Unset PLAIT_SIMULATE_GPUS")
    print("GPUs:", ", ".join(gpu["name"] for gpu in report["gpus"]))
    print("Versions:", ", ".join(f"{name} {value}" for name, value in report["versions"].items()))


def run_stages(stages: dict[str, Stage], home: Path, deadline: float) -> bool:
    """Whether something ran and nothing failed. No stage keeps the later ones from running."""
    summary, passed, failed = [], 0, 0
    reserved = sum(stage.reserved_seconds for stage in stages.values())
    for name, stage in stages.items():
        print(f"\n== {name}", flush=True)
        start, reserved = time.monotonic(), reserved - stage.reserved_seconds
        try:
            for command in stage.commands():
                run(command, home, deadline - reserved)
        except MissingError as error:
            outcome = f"NOT RUN: {error}"
        except FailedError as error:
            outcome, failed = f"FAILED: {error}", failed + 1
        else:
            outcome, passed = "passed", passed + 1
        summary.append(f"{name:12}{time.monotonic() - start:5.0f} s  {outcome}")
    print("", *summary, sep="\n")
    return passed > 0 and failed == 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="stage", help=", ".join(STAGES))
    chosen = parser.parse_args(arguments).stages or list(STAGES)
    if unknown := [name for name in chosen if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]!r}. Choose from {', '.join(STAGES)}")

    deadline = time.monotonic() + TOTAL_SECONDS
    try:
        home = prepare(deadline)
        require_gpu(home)
    except (MissingError, FailedError) as error:
        print(f"gpu-check cannot start: {error}", file=sys.stderr)
        return 2
    for module, consequence in OPTIONAL.items():
        if not installed(module):
            print(f"{module} is not installed, so {consequence}.")
    return 0 if run_stages({name: STAGES[name] for name in chosen}, home, deadline) else 1


if __name__ == "__main__":
    sys.exit(main())
