"""Shows what Plait finds on this machine, and why a GPU cannot be used if none can."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait.engine._settings import settings, usable_cores
from plait.engine.gpu import probe

Report = dict[str, Any]

VERSIONS = {
    "plait": "Plait",
    "python": "Python",
    "numpy": "NumPy",
    "openblas": "OpenBLAS",
    "cupy": "CuPy",
    "cuda_runtime": "CUDA runtime",
    "cuda_driver": "CUDA driver",
}
VECTOR_EXTENSIONS = ("sse4_2", "avx2", "avx512f", "asimd", "sve")
VARIABLES = re.compile(r"PLAIT_\w+|CUPY_\w+|MXNET_ENGINE_TYPE|CUDA_VISIBLE_DEVICES")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    """Having no GPU is not a failure, so the status is always 0."""
    report = examine()
    print(json.dumps(report, indent=2) if options.json else _text(report))
    return 0


def examine() -> Report:
    gpus, problem = _gpus()
    return {
        "versions": {
            "plait": plait.__version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "openblas": _installed("scipy-openblas32"),
            **probe.versions(),
        },
        "cpu": {
            "cores": usable_cores(),
            "architecture": platform.machine(),
            "extensions": vector_extensions(),
        },
        "gpus": gpus,
        "gpu_problem": problem,
        "settings": {
            "engine": "sync" if settings.sync else "threaded",
            "threads": settings.threads,
            "backlog_mb": settings.backlog_bytes // 2**20,
            "simulated_gpus": settings.simulated_gpus,
        },
        "environment": {k: v for k, v in sorted(os.environ.items()) if VARIABLES.fullmatch(k)},
    }


def vector_extensions(cpu_info: Path = Path("/proc/cpuinfo")) -> list[str]:
    try:
        words = set(cpu_info.read_text().split())
    except OSError:
        return []
    return [name for name in VECTOR_EXTENSIONS if name in words]


def _installed(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _gpus() -> tuple[list[Report], Report | None]:
    """What `gpu(0)`, `gpu(1)` and so on stand for, and the reason if nothing."""
    if settings.simulated_gpus:
        return [{"id": i, "simulated": True} for i in range(settings.simulated_gpus)], None
    try:
        cards = probe.cards()
    except probe.UnusableError as problem:
        return [], {"kind": problem.kind, "cause": problem.cause, "remedy": problem.remedy}
    return [{"id": i, "simulated": False, **card._asdict()} for i, card in enumerate(cards)], None


def _describe(gpu: Report) -> str:
    if gpu["simulated"]:
        return "simulated: it runs on the CPU, because PLAIT_SIMULATE_GPUS is set"
    memory = gpu["memory_bytes"] / 2**30
    return f"{gpu['name']}, {memory:.1f} GiB, compute capability {gpu['compute_capability']}"


def _text(report: Report) -> str:
    cpu = report["cpu"]
    instructions = " ".join([cpu["architecture"], *cpu["extensions"]])
    devices = {"cpu": f"{cpu['cores']} usable cores, {instructions}"}
    devices |= {f"gpu({gpu['id']})": _describe(gpu) for gpu in report["gpus"]}
    if problem := report["gpu_problem"]:
        devices |= {"gpu": f"none: {problem['cause']}", "remedy": problem["remedy"]}
    sections = {
        "Versions": {VERSIONS[key]: value or "none" for key, value in report["versions"].items()},
        "Devices": devices,
        "Settings": report["settings"],
        "Environment": report["environment"],
    }
    return "\n\n".join(_section(title, rows) for title, rows in sections.items() if rows)


def _section(title: str, rows: Report) -> str:
    width = max(map(len, rows))
    return "\n".join([title, *(f"  {name:{width}}  {value}" for name, value in rows.items())])
