"""Runs array pipelines with no waits, and checks every result against NumPy."""

import argparse
import json
import math
import secrets
import time
from typing import Any

from plait import engine
from plait.engine._settings import settings
from plait.stress.pipeline import SCENARIOS, Pipeline

Report = dict[str, Any]

SHOWN_ERRORS = 5
COLUMNS = {
    "passes": "passes",
    "inline": "inline",
    "on_workers": "on workers",
    "on_waiters": "on waiters",
    "closures": "checks",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds", type=_duration, default=6.0, help="how long to submit work for (default: 6)"
    )
    parser.add_argument("--seed", type=int, help="for the random data (default: a new one)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    scenarios = [_measure(each, options.seconds / len(SCENARIOS), seed) for each in SCENARIOS]
    errors = []
    if not settings.sync and not any(scenario["on_workers"] for scenario in scenarios):
        errors.append("no task ran on a worker, so the threaded engine was not tested")
    report = {
        "ok": not errors and all(scenario["ok"] for scenario in scenarios),
        "seed": seed,
        "engine": "sync" if settings.sync else "threaded",
        "threads": settings.threads,
        "scenarios": scenarios,
        "errors": errors,
    }
    print(json.dumps(report, indent=2) if options.json else _table(report, options.seconds))
    return 0 if report["ok"] else 1


def _measure(scenario: Pipeline, seconds: float, seed: int) -> Report:
    before, start = engine.stats(), time.monotonic()
    passes, errors = scenario.run(seconds, seed)
    after = engine.stats()
    places = ("inline", "on_workers", "on_waiters", "references", "closures")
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


def _table(report: Report, seconds: float) -> str:
    lines = [
        "plait stress: {engine} engine, {threads} threads, seed {seed}".format_map(report),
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
    replay = f"FAILED. To run it again: plait stress --seed {report['seed']} --seconds {seconds:g}"
    return "\n".join([*lines, "", *errors, replay])


def _duration(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return seconds
