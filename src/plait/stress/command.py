"""Runs array pipelines with no waits, and checks every result against NumPy."""

import argparse
import json
import math
import secrets
import time
from typing import Any

from plait import engine
from plait.engine._context import Context, cpu, gpu
from plait.engine._devices.device import num_gpus, open_device
from plait.engine._errors import DeviceError
from plait.engine._settings import settings
from plait.stress.pipeline import SCENARIOS, Pipeline

Report = dict[str, Any]

SHOWN_ERRORS = 5
COLUMNS = {
    "passes": "passes",
    "inline": "inline",
    "on_workers": "on workers",
    "on_waiters": "on waiters",
    "on_gpus": "on GPUs",
    "closures": "checks",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=_duration, default=6.0, help="how long to submit work for (default: 6)"
    )
    parser.add_argument("--seed", type=int, help="for the random data (default: a new one)")
    parser.add_argument(
        "--device", choices=("cpu", "gpu"), default="cpu", help="gpu uses every GPU (default: cpu)"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    on_gpus = options.device == "gpu"
    contexts = [gpu(i) for i in range(max(num_gpus(), 1))] if on_gpus else [cpu()]
    try:
        for context in contexts:
            open_device(context)
    except DeviceError as error:
        print(
            json.dumps({"ok": False, "scenarios": [], "errors": [str(error)]})
            if options.json
            else error
        )
        return 1
    simulated = on_gpus and bool(settings.simulated_gpus)
    if simulated:
        from plait.engine._devices.simulated import simulator

        simulator.random.seed(seed)

    seconds = options.seconds / len(SCENARIOS)
    scenarios = [_measure(scenario, seconds, seed, contexts) for scenario in SCENARIOS]
    errors = []
    if not (on_gpus or settings.sync or any(scenario["on_workers"] for scenario in scenarios)):
        errors.append("no task ran on a worker, so the threaded engine was not tested")
    report = {
        "ok": not errors and all(scenario["ok"] for scenario in scenarios),
        "seed": seed,
        "engine": "sync" if settings.sync else "threaded",
        "threads": settings.threads,
        "devices": [str(context) for context in contexts],
        "simulated": simulated,
        "scenarios": scenarios,
        "errors": errors,
    }
    print(json.dumps(report, indent=2) if options.json else _table(report, options))
    return 0 if report["ok"] else 1


def _measure(scenario: Pipeline, seconds: float, seed: int, contexts: list[Context]) -> Report:
    before, start = engine.stats(), time.monotonic()
    passes, errors = scenario.run(seconds, seed, contexts)
    after = engine.stats()
    places = ("inline", "on_workers", "on_waiters", "references", "on_gpus", "closures")
    tasks = {place: after[place] - before[place] for place in places}
    return {
        "name": scenario.name,
        "ok": not errors,
        "operations": sum(tasks.values()),
        "passes": passes,
        **tasks,
        "seconds": round(time.monotonic() - start, 3),
        "error_count": len(errors),
        "errors": errors[:SHOWN_ERRORS],
    }


def _table(report: Report, options: argparse.Namespace) -> str:
    devices = "simulated " * report["simulated"] + ", ".join(report["devices"])
    lines = [
        "plait stress on {}: {engine} engine, {threads} threads, seed {seed}".format(
            devices, **report
        ),
        "",
        f"{'scenario':16}" + "".join(f"{title:>12}" for title in COLUMNS.values()) + "  result",
    ]
    errors = list(report["errors"])
    for scenario in report["scenarios"]:
        counts = "".join(f"{scenario[key]:12,}" for key in COLUMNS)
        result = "ok" if scenario["ok"] else f"{scenario['error_count']:,} wrong"
        lines.append(f"{scenario['name']:16}{counts}  {result}")
        errors += [f"{scenario['name']}: {error}" for error in scenario["errors"]]
    if report["ok"]:
        return "\n".join([*lines, "", "Every result matched NumPy."])
    replay = (
        f"FAILED. To run it again: plait stress --seed {report['seed']} "
        f"--seconds {options.seconds:g} --device {options.device}"
    )
    return "\n".join([*lines, "", *errors, replay])


def _duration(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return seconds
