"""Runs pipelines, random programs and faults, and checks each result against NumPy or sync mode."""

import argparse
import json
import math
import os
import secrets
import shlex
import time
from collections.abc import Callable
from functools import partial

from plait.engine._context import Context, cpu, gpu
from plait.engine._errors import DeviceError
from plait.engine._settings import settings, usable_cores
from plait.engine.gpu.device import num_gpus, open_device
from plait.stress import concurrency, soak
from plait.stress.messages import TASK_COUNTERS, Candidate, Job, Outcome
from plait.stress.programs.generator import generate
from plait.stress.programs.runner import Script
from plait.stress.report import ProgressBar, Report, as_text
from plait.stress.rounds import MB, rng_for
from plait.stress.scenarios import PROGRAM_DTYPES, SCENARIOS
from plait.stress.supervisor import ChildState, shrink, supervise, supervising

DEFAULT_SECONDS = 12.0
DEFAULT_PATIENCE = 30.0
SOAK_TURN_SECONDS = 1.0
MAX_FAULTS_AT_ONCE = 4
FAULT_SECONDS = 0.3
"""Roughly how long a fault takes, for the progress bar."""


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "scenarios", nargs="*", type=_scenario_name, metavar="scenario", help="default: all of them"
    )
    add("--list", action="store_true", help="name and describe the scenarios")
    add(
        "--seconds",
        type=_duration,
        default=DEFAULT_SECONDS,
        help="how long to submit work for, and to shrink a failure (default: %(default)g)",
    )
    add("--operations", type=_at_least(1), metavar="N", help="soak: run until N operators have run")
    add("--seed", type=int, help="for the random data (default: a new one)")
    add("--round", type=_at_least(0), help="repeat this one round, to replay a failure")
    add(
        "--patience",
        type=_duration,
        default=DEFAULT_PATIENCE,
        metavar="SECONDS",
        help="how long no task may finish before that counts as a hang (default: %(default)g)",
    )
    add("--device", choices=("cpu", "gpu"), default="cpu", help="gpu uses every GPU (default: cpu)")
    add("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.list:
        rows = [{"name": name, "summary": each.summary} for name, each in SCENARIOS.items()]
        lines = (f"{row['name']:20}{row['summary']}" for row in rows)
        print(json.dumps({"scenarios": rows}, indent=2) if options.json else "\n".join(lines))
        return 0
    try:
        contexts = _open_contexts(options.device)
    except DeviceError as error:
        refusal = {"ok": False, "scenarios": [], "errors": [str(error)]}
        print(json.dumps(refusal) if options.json else error)
        return 1
    if options.seed is None:
        options.seed = secrets.randbelow(2**31)
    with ProgressBar() as bar:
        report = _run_jobs(_jobs(options, contexts), options, bar)
    print(json.dumps(report, indent=2) if options.json else as_text(report))
    return 0 if report["ok"] else 1


def _open_contexts(device: str) -> tuple[Context, ...]:
    """There are two contexts on the CPU as well, so that data is copied between them."""
    contexts = tuple(map(gpu, range(max(num_gpus(), 1)))) if device == "gpu" else (cpu(0), cpu(1))
    for context in contexts:
        open_device(context)
    return contexts


def _jobs(options: argparse.Namespace, contexts: tuple[Context, ...]) -> list[Job]:
    """A process for each scenario, except that those of a soak share one."""
    weights = {name: SCENARIOS[name].time_weight for name in options.scenarios or SCENARIOS}
    unit = options.seconds / max(sum(weights.values()), 1)
    job = Job({}, options.seed, contexts, options.patience, only_round=options.round)
    soaked = {name: SOAK_TURN_SECONDS for name in weights if weights[name] and options.operations}
    jobs = [job._replace(seconds=soaked, operations=options.operations)] if soaked else []
    alone = (name for name in weights if name not in soaked)
    return jobs + [job._replace(seconds={name: unit * weights[name]}) for name in alone]


def _run_jobs(jobs: list[Job], options: argparse.Namespace, bar: ProgressBar) -> Report:
    on_gpus = options.device == "gpu"
    report: Report = {
        "ok": True,
        "seed": options.seed,
        "engine": "sync" if settings.sync else "threaded",
        "threads": settings.threads,
        "devices": [str(context) for context in (jobs[0].contexts if on_gpus else [cpu()])],
        "simulated": on_gpus and bool(settings.simulated_gpus),
        "exemption": concurrency.exemption(on_gpus),
        "scenarios": [],
        "errors": [],
    }
    for job, state in zip(jobs, _supervise_all(jobs, bar), strict=True):
        for outcome in state.outcomes.values():
            entry = _report_entry(outcome, on_gpus)
            if outcome.errors:
                one_round = ("--round", outcome.round) if outcome.round >= 0 else ()
                entry["replay"] = _replay_command(options, outcome.name, *one_round)
                if outcome.name in PROGRAM_DTYPES and outcome.round >= 0:
                    entry |= _shrink_program(
                        job._replace(seconds={outcome.name: options.seconds}), outcome, bar
                    )
            report["scenarios"].append(entry)
        if job.operations:
            report["soak"] = soak.summary(state.samples)
            if (growth := report["soak"]["growth_bytes"] or 0) > soak.ALLOWED_GROWTH:
                replay = _replay_command(options, *job.seconds, "--operations", job.operations)
                report["errors"].append(
                    f"FAILED: memory grew by {growth // MB} MB. To run it again: {replay}"
                )
    report["ok"] = not report["errors"] and all(entry["ok"] for entry in report["scenarios"])
    return report


def _supervise_all(jobs: list[Job], bar: ProgressBar) -> list[ChildState]:
    """A timed job has the machine to itself. Faults need no particular speed, so they share it."""
    timed = {number: job for number, job in enumerate(jobs) if any(job.seconds.values())}
    faults = {number: job for number, job in enumerate(jobs) if number not in timed}
    lengths = [sum(job.seconds.values()) or FAULT_SECONDS for job in jobs]
    states: dict[int, ChildState] = {}

    def show(job: Job, start: float, state: ChildState) -> None:
        if job.operations:
            done = sum(outcome.operators for outcome in state.outcomes.values())
            bar.show(done / job.operations, f"soak, {done / 1e6:,.1f} million operators")
        else:
            elapsed = min(time.monotonic() - start, sum(job.seconds.values()))
            bar.show((sum(lengths[n] for n in states) + elapsed) / sum(lengths), state.current)

    for number, job in timed.items():
        states[number] = supervise(job, partial(show, job, time.monotonic()))
    with supervising(faults.values(), min(usable_cores(), MAX_FAULTS_AT_ONCE)) as results:
        for number, job in faults.items():
            show(job, 0, ChildState.before(job))
            states[number] = next(results)
    return [states[number] for number in range(len(jobs))]


def _report_entry(outcome: Outcome, on_gpus: bool) -> Report:
    counts = outcome.counts
    entry = {
        "name": outcome.name,
        "ok": not outcome.errors,
        "operations": sum(counts[counter] for counter in TASK_COUNTERS),
        **{
            key: counts[key]
            for key in ("rounds", "passes", *TASK_COUNTERS, "failed", "fused", "overtook")
        },
        "seconds": round(outcome.seconds, 3),
        "error_count": len(outcome.errors),
        "errors": outcome.errors,
    }
    if SCENARIOS[outcome.name].time_weight:
        entry["queued_share"] = round(concurrency.queued_share(outcome, on_gpus), 4)
        entry |= {key: counts[key] for key in ("overlaps", "traced", "overtime_rounds")}
    if on_gpus and outcome.name in PROGRAM_DTYPES:
        entry["parallel_row_writes"] = counts["parallel_row_writes"]
    return entry


def _shrink_program(job: Job, outcome: Outcome, bar: ProgressBar) -> Report:
    """Generates the failed program again, since a child that crashed could not send it."""
    rng = rng_for(job.seed, outcome.name, outcome.round)
    program = generate(rng, job.contexts, PROGRAM_DTYPES[outcome.name])
    start = time.monotonic()
    smallest = shrink(
        job,
        Candidate(program, outcome.errors[0]),
        lambda _: bar.show((time.monotonic() - start) / job.seconds[outcome.name], "shrinking"),
    )
    return {"program": str(Script(smallest.program)), "program_error": smallest.error}


def _replay_command(options: argparse.Namespace, *arguments: object) -> str:
    variables = [
        f"{name}={shlex.quote(value)}"
        for name, value in sorted(os.environ.items())
        if name.startswith("PLAIT_") or name == "MXNET_ENGINE_TYPE"
    ]
    words = [*arguments, "--seed", options.seed, "--device", options.device]
    if options.patience != DEFAULT_PATIENCE:
        words += ["--patience", f"{options.patience:g}"]
    return " ".join([*variables, "plait", "stress", *map(str, words)])


def _scenario_name(name: str) -> str:
    if name not in SCENARIOS:
        raise argparse.ArgumentTypeError(f"must be one of {', '.join(SCENARIOS)}, not {name!r}")
    return name


def _duration(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return seconds


def _at_least(lowest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        digits = text.replace("_", "")
        if not (digits.isdecimal() and int(digits) >= lowest):
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest}, not {text!r}")
        return int(digits)

    return parse
