"""Runs the engine's tests and a short stress run under sanitizers. Nothing is suppressed.

Name one to run only that, as in `make sanitize SANITIZERS=thread`.
"""

import os
import platform
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from builds import ROOT, Build, sources, without_settings

from plait.stress.scenarios import SCENARIOS, Scenario

STRESS = ["-m", "plait", "stress", "--seconds", "10", "--patience", "120"]
PURE_PYTHON = ["test_cupy_names.py", "test_libraries.py", "test_probe.py", "test_simulated_xp.py"]
TESTS = ["tests/engine", *(f"--ignore=tests/engine/gpu/{name}" for name in PURE_PYTHON)]


class Sanitizer(NamedTuple):
    flags: str
    libraries: list[str]
    """Python is not built with them, so they are preloaded."""
    variable: str
    options: str
    launcher: list[str]
    markers: str
    can_fork: bool

    def can_run(self, scenario: Scenario) -> bool:
        return not scenario.measures_memory and (self.can_fork or not scenario.forks)


SANITIZERS = {
    "thread": Sanitizer(
        "thread",
        ["libtsan.so"],
        "TSAN_OPTIONS",
        # GCC 12's guess at the size of a thread's storage can read garbage and end the process.
        "halt_on_error=1:atexit_sleep_ms=0:intercept_tls_get_addr=0",
        ["setarch", platform.machine(), "-R"],  # it does not know recent kernels' random addresses
        "not gpu and not not_under_tsan",
        can_fork=False,
    ),
    "address": Sanitizer(
        "address,undefined",
        ["libasan.so", "libstdc++.so"],  # it looks for the C++ runtime as it starts
        "ASAN_OPTIONS",
        "detect_leaks=0:quarantine_size_mb=16",  # Python does not free everything at exit
        [],
        "not gpu",
        can_fork=True,
    ),
}


def library(name: str) -> str:
    command = [os.environ.get("CXX", "c++"), f"-print-file-name={name}"]
    path = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    if not Path(path).is_absolute():
        sys.exit(f"{command[0]} has no {name}. This check needs GCC and its sanitizer libraries.")
    return path


def findings(name: str, sanitizer: Sanitizer) -> Iterator[str]:
    """A few lines on each failed command and each report, all of which are printed in full."""
    print(f"== {name}: building", flush=True)
    preloaded = " ".join(map(library, sanitizer.libraries))
    build = Build(f"sanitize-{name}", f"-DPLAIT_SANITIZE={sanitizer.flags}")
    build.make(sources())

    # Reports go to files, so that none is lost in a child process that was expected to fail.
    reports = build.home / "reports"
    shutil.rmtree(reports, ignore_errors=True)
    reports.mkdir()
    common = f"allocator_may_return_null=1:log_path={reports}/report"
    variables = [
        f"LD_PRELOAD={preloaded}",
        # Else an exiting thread frees the storage of dead ones, under a lock that TSan cannot see.
        f"GLIBC_TUNABLES=glibc.pthread.stack_cache_size={2**32}",
        f"{sanitizer.variable}={sanitizer.options}:{common}",
        f"UBSAN_OPTIONS=print_stacktrace=1:log_path={reports}/report",
    ]
    scenarios = [name for name, each in SCENARIOS.items() if sanitizer.can_run(each)]
    on_gpus = [name for name, each in SCENARIOS.items() if not each.is_cpu_only]
    stress = [build.python, *STRESS]
    commands = {
        "the stress run": [*stress, *scenarios],
        "the stress run on simulated GPUs": [
            "PLAIT_SIMULATE_GPUS=2",
            *stress,
            *on_gpus,
            "--device",
            "gpu",
        ],
        "the tests": [
            build.python,
            "-m",
            "pytest",
            "-q",
            "-n2",
            *TESTS,
            "-m",
            sanitizer.markers,
        ],
    }
    for title, command in commands.items():
        status, ending = run([*sanitizer.launcher, "env", *variables, *command])
        if status:
            yield f"{name}: {title} ended with status {status}\n{ending}"
    for path in sorted(reports.iterdir()):
        if is_report(text := path.read_text()):
            print(text)
            yield f"{name}: {path}\n{headline(text)}"


def run(command: list[str | Path]) -> tuple[int, str]:
    """Shows the output as it comes. Returns the exit status and the last lines."""
    ending = deque[str](maxlen=8)
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env={**without_settings(), "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        assert process.stdout
        for line in process.stdout:
            print(line, end="", flush=True)
            ending.append(line)
    return process.returncode, "".join(ending).rstrip()


def headline(report: str) -> str:
    lines = report.strip().splitlines()
    return next((line for line in lines if line.startswith("SUMMARY")), lines[0])


def is_report(text: str) -> bool:
    """Some checks ask for too much memory on purpose, and the refusal is logged."""
    return any("Sanitizer failed to allocate" not in line for line in text.splitlines() if line)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(SANITIZERS):
        sys.exit(f"No such sanitizer: {', '.join(unknown)}. Choose from {', '.join(SANITIZERS)}.")
    found = [text for name in names or SANITIZERS for text in findings(name, SANITIZERS[name])]
    print(f"== {len(found)} findings", *found, sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
