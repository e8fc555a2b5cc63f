"""Runs the engine's tests and a short stress run under sanitizers. Nothing is suppressed.

Name one to run only that, as in `make sanitize SANITIZERS=thread`.
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from builds import ROOT, Build, sources, without_settings

from plait.stress.scenarios import SCENARIOS

STRESS = ["-m", "plait", "stress", "--seconds", "10", "--patience", "120"]


class Sanitizer(NamedTuple):
    flags: str
    libraries: list[str]
    """Python is not built with them, so they are preloaded."""
    variable: str
    options: str
    launcher: list[str]
    markers: str
    can_fork: bool


SANITIZERS = {
    "thread": Sanitizer(
        "thread",
        ["libtsan.so"],
        "TSAN_OPTIONS",
        "halt_on_error=1:atexit_sleep_ms=0",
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


def is_clean(name: str, sanitizer: Sanitizer) -> bool:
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
    scenarios = [n for n, scenario in SCENARIOS.items() if sanitizer.can_fork or not scenario.forks]
    tests = ["-m", "pytest", "-q", "tests/engine", "-m", sanitizer.markers]
    failures = 0
    for arguments in ([*STRESS, *scenarios], tests):
        command = [*sanitizer.launcher, "env", *variables, build.python, *arguments]
        failures += subprocess.run(command, cwd=ROOT, env=without_settings()).returncode != 0

    found = [text for path in sorted(reports.iterdir()) if is_report(text := path.read_text())]
    print(*found, f"== {name}: {len(found)} reports, {failures} failed commands", sep="\n")
    return not (found or failures)


def is_report(text: str) -> bool:
    """Some checks ask for too much memory on purpose, and the refusal is logged."""
    return any("Sanitizer failed to allocate" not in line for line in text.splitlines() if line)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(SANITIZERS):
        sys.exit(f"No such sanitizer: {', '.join(unknown)}. Choose from {', '.join(SANITIZERS)}.")
    results = [is_clean(name, SANITIZERS[name]) for name in names or SANITIZERS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
