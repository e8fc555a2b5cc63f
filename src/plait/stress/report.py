"""The report as text, and the progress bar."""

import shutil
import sys
import textwrap
from typing import Any

from plait.stress.rounds import MB

Report = dict[str, Any]

BAR_WIDTH = 24
COLUMNS = {
    "passes": "passes",
    "inline": "inline",
    "on_workers": "workers",
    "on_waiters": "waiters",
    "references": "Python",
    "on_gpus": "GPUs",
    "closures": "closures",
}


class ProgressBar:
    """One line on standard error, if that is a terminal."""

    def __init__(self) -> None:
        self._shown = ""

    def show(self, fraction: float, label: str) -> None:
        filled = round(min(fraction, 1) * BAR_WIDTH)
        self._draw(f"[{'#' * filled:{BAR_WIDTH}}] {min(fraction, 1):4.0%} {label}")

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *error: object) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if line != self._shown and sys.stderr.isatty():
            self._shown = line
            columns = shutil.get_terminal_size().columns
            print(f"\r{line[: columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)


def as_text(report: Report) -> str:
    devices = "simulated " * report["simulated"] + ", ".join(report["devices"])
    title = "plait stress on {}: {engine} engine, {threads} threads, seed {seed}"
    parts = [title.format(devices, **report), _table(report["scenarios"])]
    if report["exemption"] and any("overlaps" in each for each in report["scenarios"]):
        parts.append(report["exemption"])
    if "soak" in report:
        parts.append(_soak(report["soak"]))
    failed = [scenario for scenario in report["scenarios"] if not scenario["ok"]]
    parts += [*map(_failure, failed), *report["errors"]]
    if report["ok"]:
        parts.append("Every result matched NumPy or sync mode, and nothing crashed or hung.")
    return "\n\n".join(parts)


def _table(scenarios: list[Report]) -> str:
    columns = {
        title: [f"{scenario[key]:,}" for scenario in scenarios]
        for key, title in COLUMNS.items()
        if any(scenario[key] for scenario in scenarios)
    }
    if any("queued_share" in each for each in scenarios):
        columns["queued"] = [
            f"{each['queued_share']:.0%}" if "queued_share" in each else "" for each in scenarios
        ]
    if any(each.get("traced") for each in scenarios):
        columns["overlaps"] = [
            f"{each['overlaps']}/{each['traced']}" if each.get("traced") else ""
            for each in scenarios
        ]
    lines = [f"{'scenario':20}" + "".join(f"{title:>11}" for title in columns) + "  result"]
    for row, scenario in enumerate(scenarios):
        cells = "".join(f"{column[row]:>11}" for column in columns.values())
        lines.append(f"{scenario['name']:20}{cells}  {'ok' if scenario['ok'] else 'FAILED'}")
    return "\n".join(lines)


def _soak(soak: Report) -> str:
    lines = [f"{'operators':>14}{'seconds':>10}{'resident MB':>16}{'cached MB':>12}"]
    for row in soak["memory"]:
        resident = f"{row['least_resident_bytes'] // MB} to {row['most_resident_bytes'] // MB}"
        cached = row["cached_bytes"] // MB
        lines.append(f"{row['operators']:14,}{row['seconds']:10,.0f}{resident:>16}{cached:12}")
    if soak["growth_bytes"] is None:
        return "\n".join([*lines, "The run was too short to judge its memory."])
    growth = (
        f"Memory grew by {soak['growth_bytes'] / MB:.1f} MB from the second quarter to the last."
    )
    return "\n".join([*lines, growth])


def _failure(scenario: Report) -> str:
    lines = [f"{scenario['name']} FAILED: {error}" for error in scenario["errors"]]
    if "program" in scenario:
        lines += ["The smallest program found that fails:", ""]
        lines += [scenario["program"], "", textwrap.indent(scenario["program_error"], "# ")]
    return "\n".join([*lines, f"To run it again: {scenario['replay']}"])
