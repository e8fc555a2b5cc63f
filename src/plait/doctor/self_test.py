"""Runs each kind of step on a GPU, and compares the results with the CPU's.

The steps run in a child process, because a fault on a GPU lasts as long as the process does. If
one raises, hangs or crashes, a new child takes the steps after it.
"""

import faulthandler
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from plait.doctor.cases import CASES, Case
from plait.engine._context import Context, cpu, gpu
from plait.engine._errors import PlaitError
from plait.engine._settings import settings
from plait.engine.gpu import probe
from plait.engine.gpu.libraries import UnusableError

PASSED, FAILED, NOT_RUN = "passed", "failed", "not run"

TIMEOUT_SECONDS = 60
MARKER = "outcome: "
"""Starts each line of the child's report, since a library or a sanitizer may print lines too."""
MAX_ERROR_LINES = 12


class Outcome(NamedTuple):
    step: str
    status: str
    detail: str = ""


def check_gpu(device_id: int, steps: Sequence[str]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    while remaining := steps[len(outcomes) :]:
        outcomes += _run_child(device_id, remaining)
    return outcomes


def _run_child(device_id: int, steps: Sequence[str]) -> list[Outcome]:
    """Returns the outcomes of the steps that one child got through, which is at least one."""
    program = f"from {__name__} import serve; serve({device_id}, {list(steps)!r})"
    child = subprocess.run(
        [sys.executable, "-P", "-c", program],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    lines = (line.partition(MARKER)[2] for line in child.stdout.splitlines())
    outcomes = [Outcome(*json.loads(line)) for line in lines if line]
    if child.returncode == 0 and outcomes:
        return outcomes
    # If the child crashed while exiting, after it had reported every step, the last step fails.
    outcomes = outcomes[: len(steps) - 1]
    return [*outcomes, Outcome(steps[len(outcomes)], FAILED, _describe_crash(child))]


def _describe_crash(child: subprocess.CompletedProcess[str]) -> str:
    cause = f"exit status {child.returncode}"
    if child.returncode < 0:
        cause = signal.strsignal(-child.returncode) or cause
    lines = child.stderr.strip().splitlines()[:MAX_ERROR_LINES]
    return "\n".join([f"the process ended early ({cause})", *lines])


def serve(device_id: int, steps: Sequence[str]) -> None:
    """Runs in the child: checks the steps in turn, and prints each outcome."""
    faulthandler.enable()
    for step in steps:
        faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
        try:
            _report(Outcome(step, *_check(CASES[step], device_id)))
        except Exception as error:
            _report(Outcome(step, FAILED, f"{type(error).__name__}: {error}"))
            os._exit(0)  # an ordinary exit would wait for a device that may have stopped


def _report(outcome: Outcome) -> None:
    print(MARKER + json.dumps(outcome), flush=True)


def _check(case: Case, device_id: int) -> tuple[str, str]:
    if case.library is not None and not settings.simulated_gpus:
        probe.check_device(device_id)  # the driver decides which library versions are usable
        try:
            case.library()
        except UnusableError as problem:
            return NOT_RUN, str(problem)
    try:
        expected = _results(case, cpu(device_id))  # draws depend on the device's number
    except PlaitError as error:
        return NOT_RUN, f"the CPU has no result to compare with: {error}"
    for ours, theirs in zip(_results(case, gpu(device_id)), expected, strict=True):
        if difference := _difference(ours, theirs, case.tolerance):
            return FAILED, difference
    return PASSED, ""


def _results(case: Case, context: Context) -> list[Any]:
    with context:
        results = case.program()
    arrays = results if isinstance(results, list | tuple) else [results]
    return [each if isinstance(each, np.ndarray) else each.asnumpy() for each in arrays]


def _difference(found: Any, expected: Any, tolerance: float) -> str | None:
    if (found.shape, found.dtype.kind) != (expected.shape, expected.dtype.kind):
        return f"the GPU gives {found!r}, and the CPU {expected!r}"
    same = np.isclose(found, expected, tolerance, 0) if tolerance else found == expected
    wrong = np.flatnonzero(~same)
    if wrong.size == 0:
        return None
    return (
        f"{wrong.size} of {found.size} elements differ. At {wrong[0]}, the GPU gives "
        f"{found.flat[wrong[0]]}, and the CPU {expected.flat[wrong[0]]}"
    )
