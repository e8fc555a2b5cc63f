"""Checks Plait on a real GPU in under eight minutes, with what is installed and no network.

Name stages to run only those, as in `make gpu-check STAGES="stress benchmark"`. Where Plait is not
installed, it is built first, and the wheels in WHEELS (`make gpu-wheels`) are unpacked beside it.
"""

import argparse
import importlib.util
import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src" / "plait"
BUILD = ROOT / "build" / "gpu-check"
TOTAL_SECONDS = 460
GRACE_SECONDS = 5
"""What an interrupted command has to print its failures so far."""
REPORT_CHARACTERS = 9000
"""For all the excerpts at the end, so that the report can be pasted whole."""
MOST_WORKERS = 16

PYTHON = sys.executable
DOCTOR = [PYTHON, "-m", "plait", "doctor"]
STRESS = [PYTHON, "-m", "plait", "stress", "--device", "gpu"]
SANITIZED = ["pipeline-small", "pipeline-real", "pipeline-training"]
OPTIONAL = {
    "scipy_openblas32": "matrix products on the CPU will fail. `make gpu-wheels` fetches it",
    "hypothesis": "the test files that import it will fail, and the others will run",
    "cupy": "closures and factorisations on a GPU will fail",
    "torch": "the benchmark will leave PyTorch out",
    "xdist": "the tests will run one at a time, and may run out of time",
}
FIRST_FAILURE = re.compile(
    r"^(=+ (ERRORS|FAILURES) =+|=+ (Invalid|Error|Barrier).*|Self-test)$", re.M
)

Command = list[str]


class MissingError(Exception):
    """Something that is needed is not on this machine."""


class FailedError(Exception):
    """Plait could not be built or started."""


class Stage(NamedTuple):
    commands: Callable[[], list[Command]]
    """They run at the same time."""
    reserved_seconds: int
    """What earlier stages must leave for this one. It may use whatever they did not."""
    is_quoted: bool = False
    """Whether the report at the end has its output even if it passes."""


class Result(NamedTuple):
    command: Command
    log: Path
    failure: str | None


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


def pytest(paths: Sequence[Path], *options: str) -> Command:
    """The caller names the files, since other tests import packages that may be missing."""
    require_modules("pytest", "pytest_timeout")
    # Most of the time goes on compiling kernels, which a process does one at a time.
    cores = len(os.sched_getaffinity(0))
    workers = ["-n", str(min(cores, MOST_WORKERS))] if installed("xdist") else []
    reporting = ["-q", "--tb=short", "--continue-on-collection-errors"]
    return [PYTHON, "-m", "pytest", *reporting, *map(str, paths), *workers, *options]


def hardware_tests(selection: str) -> Command:
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    marked = [file for file in files if re.search(r"pytest\.mark\.gpu\b", file.read_text())]
    return pytest(marked, "-m", "gpu", "-k", selection)


def conformance() -> list[Command]:
    return [["env", "PLAIT_TEST_DEVICE=gpu", *pytest([ROOT / "tests" / "on_gpu"])]]


def under_sanitizer() -> list[Command]:
    """Looks for bad addresses, races in shared memory and bad barriers."""
    # Some calls are expected to fail, such as an allocation, and Plait raises for the rest.
    sanitizer = [find_tool("compute-sanitizer"), "--error-exitcode=1", "--report-api-errors=no"]
    one_pass = [*STRESS, *SANITIZED, "--seconds", "0.001", "--patience", str(TOTAL_SECONDS)]
    return [
        [*sanitizer, "--target-processes=all", f"--tool={tool}", *program]
        for tool in ("memcheck", "racecheck", "synccheck")
        for program in ([*DOCTOR, "--self-test=kernels"], one_pass)
    ]


def with_device_debug() -> list[Command]:
    doctor = ["env", "PLAIT_CUDA_DEBUG=1", *DOCTOR, "--self-test=kernels"]
    return [hardware_tests("device_debug"), doctor]


STAGES = {
    "doctor": Stage(lambda: [DOCTOR], 20),
    "tests": Stage(lambda: [hardware_tests("not device_debug")], 30),
    "conformance": Stage(conformance, 90),
    "stress": Stage(lambda: [STRESS], 60),
    "sanitizer": Stage(under_sanitizer, 50),
    "reductions": Stage(with_device_debug, 30),
    "benchmark": Stage(lambda: [[PYTHON, str(ROOT / "benchmarks" / "gpu.py")]], 60, is_quoted=True),
}


def environment(home: Path) -> dict[str, str]:
    paths = filter(None, [str(home), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}


def run(commands: Sequence[Command], home: Path, logs: Path, deadline: float) -> list[Result]:
    """Runs them at once, in `home`, so that a test that sets its own PYTHONPATH finds Plait."""
    logs.mkdir(parents=True, exist_ok=True)
    files = [logs / f"{number}.log" for number in range(len(commands))]
    processes = []
    try:
        for command, file in zip(commands, files, strict=True):
            print("$", shlex.join(command), flush=True)
            with file.open("w") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                options = {"cwd": home, "env": environment(home), "process_group": 0}
                processes.append(subprocess.Popen(command, **streams, **options))
        late = still_running(processes, deadline)
        signal_groups(late, signal.SIGINT)
        still_running(late, time.monotonic() + GRACE_SECONDS)
    finally:
        signal_groups(processes, signal.SIGKILL)  # what they started would keep the GPU busy
    results = []
    for command, file, process in zip(commands, files, processes, strict=True):
        failure = f"exit status {process.returncode}" if process.wait() else None
        results.append(Result(command, file, "it ran out of time" if process in late else failure))
        print(file.read_text(errors="replace"), end="", flush=True)
    return results


def still_running(processes: list[subprocess.Popen], deadline: float) -> list[subprocess.Popen]:
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
    return [process for process in processes if process.poll() is None]


def signal_groups(processes: list[subprocess.Popen], number: int) -> None:
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)


def prepare(wheels: Path, deadline: float) -> Path:
    """The folder to run in, from which `import plait` gives this checkout's code."""
    spec = importlib.util.find_spec("plait")
    if not (spec and spec.origin and Path(spec.origin).resolve().parent == SOURCE):
        return build(wheels, deadline)
    # An editable install. It takes precedence over any path, so its core is the one that runs.
    folders = map(Path, spec.submodule_search_locations or ())
    cores = [core.stat().st_mtime for folder in folders for core in folder.glob("_core.*.so")]
    if not cores:
        return build(wheels, deadline)
    if any(path.stat().st_mtime > max(cores) for path in native_sources()):
        raise FailedError("the compiled core is older than its sources. Run `make build`")
    return ROOT


def native_sources() -> list[Path]:
    return [*SOURCE.rglob("*.cpp"), *SOURCE.rglob("*.h")]


def build(wheels: Path, deadline: float) -> Path:
    """With CMake alone, since pip would want the network, or a write to the user's packages."""
    objects, site = BUILD / "objects", BUILD / "site"
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(SOURCE, site / "plait", ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    unpack(wheels, site)
    require_modules("numpy", "nanobind")
    cmake, nanobind = find_tool("cmake"), importlib.import_module("nanobind").cmake_dir()
    options = [f"-DPython_EXECUTABLE={PYTHON}", f"-Dnanobind_DIR={nanobind}"]
    with suppress(MissingError):  # CMake then uses make
        options += ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={find_tool('ninja')}"]
    for arguments in (
        ["-S", str(ROOT), "-B", str(objects), "-DCMAKE_BUILD_TYPE=Release", *options],
        ["--build", str(objects), "--parallel", str(os.cpu_count() or 1)],
        ["--install", str(objects), "--prefix", str(site)],
    ):
        [result] = run([[cmake, *arguments]], ROOT, BUILD / "logs" / "build", deadline)
        if result.failure:
            raise FailedError(f"the build failed ({result.failure})")
    return site


def unpack(wheels: Path, site: Path) -> None:
    for wheel in sorted(wheels.glob("*.whl")):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
    sys.path.append(str(site))


def require_gpu(home: Path) -> list[str]:
    """Returns a description of the machine."""
    doctor = [*DOCTOR, "--json", "--self-test=none"]
    result = subprocess.run(doctor, cwd=home, env=environment(home), capture_output=True, text=True)
    if result.returncode:
        raise FailedError(f"`plait doctor` failed:\n{result.stderr}")
    report = json.loads(result.stdout)
    if problem := report["gpu_problem"]:
        raise MissingError("there is no usable GPU: {cause}. {remedy}".format_map(problem))
    if report["gpus"][0]["simulated"]:
        raise MissingError("simulated GPUs say nothing about a card. Unset PLAIT_SIMULATE_GPUS")
    card = "{name} (compute capability {compute_capability})"
    return [
        "GPUs: " + ", ".join(map(card.format_map, report["gpus"])),
        "Versions: " + ", ".join(f"{name} {value}" for name, value in report["versions"].items()),
        "CPU: {cores} cores, {architecture}".format_map(report["cpu"]),
        *(f"{name}={value}" for name, value in report["environment"].items()),
        *map("{cause}. {remedy}".format_map, report["library_problems"]),
        *(
            f"{name} is not installed, so {cost}."
            for name, cost in OPTIONAL.items()
            if not installed(name)
        ),
    ]


def excerpt(text: str, characters: int) -> str:
    """The first failure, which is often the cause of the rest, and the end, which lists them."""
    start = first.start() if (first := FIRST_FAILURE.search(text)) else None
    if start is None or len(text) - start <= characters:
        return text[-characters:] if start is None else text[start:]
    return f"{text[start : start + characters // 2]}\n[...]\n{text[-characters // 2 :]}"


def quote(results: Sequence[tuple[str, Result]], home: Path) -> None:
    seed = os.environ.get("PLAIT_TEST_SEED")
    variables = [f"PYTHONPATH={home}", *([f"PLAIT_TEST_SEED={seed}"] if seed else [])]
    for name, (command, log, failure) in results:
        print(f"\n-- {name}: {failure or 'passed'}. The whole output is in {log}")
        print(
            f"To repeat: cd {shlex.quote(str(home))} && {shlex.join(['env', *variables, *command])}"
        )
        print(excerpt(log.read_text(errors="replace"), REPORT_CHARACTERS // len(results)).rstrip())


def run_stages(
    stages: dict[str, Stage], home: Path, logs: Path, deadline: float, machine: Sequence[str] = ()
) -> bool:
    """Whether something ran and nothing failed. No stage keeps the later ones from running."""
    summary, quoted, passed, failed = [], [], [], []
    reserved = sum(stage.reserved_seconds for stage in stages.values())
    # If the build took more than its share, every stage gives up the same part of its own.
    scale = min((deadline - time.monotonic()) / max(reserved, 1), 1)
    for name, stage in stages.items():
        print(f"\n== {name}", flush=True)
        start, reserved = time.monotonic(), reserved - stage.reserved_seconds
        try:
            results = run(stage.commands(), home, logs / name, deadline - scale * reserved)
        except MissingError as error:
            outcome = f"NOT RUN: {error}"
        else:
            failures = [result.failure for result in results if result.failure]
            outcome = f"FAILED: {', '.join(failures)}" if failures else "passed"
            (failed if failures else passed).append(name)
            quoted += [(name, result) for result in results if result.failure or stage.is_quoted]
        summary.append(f"{name:12}{time.monotonic() - start:5.0f} s  {outcome}")
    print("\n== report")
    quote(quoted, home)
    print("", *machine, "", *summary, sep="\n")
    if failed:
        print(f'\nTo repeat what failed: make gpu-check STAGES="{" ".join(failed)}"')
    return bool(passed) and not failed


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="stage", help=", ".join(STAGES))
    parser.add_argument("--wheels", type=Path, default=ROOT / "build" / "wheels")
    parser.add_argument("--logs", type=Path, default=BUILD / "logs")
    options = parser.parse_args(arguments)
    chosen = options.stages or list(STAGES)
    if unknown := [name for name in chosen if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]!r}. Choose from {', '.join(STAGES)}")

    deadline = time.monotonic() + TOTAL_SECONDS
    try:
        home = prepare(options.wheels, deadline)
        machine = require_gpu(home)
    except (MissingError, FailedError) as error:
        print(f"gpu-check cannot start: {error}", file=sys.stderr)
        return 2
    print(*machine, sep="\n")
    os.environ.setdefault("PLAIT_TEST_SEED", str(random.randrange(2**31)))
    stages = {name: STAGES[name] for name in chosen}
    return 0 if run_stages(stages, home, options.logs.resolve(), deadline, machine) else 1


if __name__ == "__main__":
    sys.exit(main())
