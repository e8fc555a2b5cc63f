"""Shows what Plait finds on this machine, and tests each GPU or says why none can be used."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait.doctor.cases import CASES
from plait.doctor.self_test import FAILED, NOT_RUN, PASSED, check_gpu
from plait.engine._settings import settings, usable_cores
from plait.engine.gpu import libraries, probe

Report = dict[str, Any]

VERSIONS = {
    "plait": "Plait",
    "python": "Python",
    "numpy": "NumPy",
    "openblas": "OpenBLAS",
    "cupy": "CuPy",
    "cuda_runtime": "CUDA runtime",
    "cuda_driver": "CUDA driver",
    "nvrtc": "NVRTC",
}
VECTOR_EXTENSIONS = ("sse4_2", "avx2", "avx512f", "asimd", "sve")
VARIABLES = re.compile(r"PLAIT_\w+|CUPY_\w+|MXNET_ENGINE_TYPE|CUDA_VISIBLE_DEVICES")
SELF_TESTS = {
    "all": list(CASES),
    "kernels": [step for step, case in CASES.items() if case.library is None],
    "none": [],
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument(
        "--self-test",
        choices=SELF_TESTS,
        default="all",
        help="the steps to compare with the CPU on each GPU; `kernels` leaves out those that need "
        "cuBLAS or CuPy (default: all)",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    """Having no GPU is not a failure, so the status is 1 only if a step of the self-test fails."""
    report = examine()
    report["self_test"] = _self_test(len(report["gpus"]), SELF_TESTS[options.self_test])
    print(json.dumps(report, indent=2) if options.json else _as_text(report))
    return int(any(outcome["status"] == FAILED for outcome in report["self_test"]))


def examine() -> Report:
    gpus, problem = _find_gpus()
    return {
        "versions": {
            "plait": plait.__version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "openblas": _installed_version("scipy-openblas32"),
            **probe.versions(),
        },
        "cpu": {
            "cores": usable_cores(),
            "architecture": platform.machine(),
            "extensions": vector_extensions(),
        },
        "gpus": gpus,
        "gpu_problem": problem,
        "library_problems": _library_problems() if gpus and not settings.simulated_gpus else [],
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


def _installed_version(distribution: str) -> str | None:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return None


def _find_gpus() -> tuple[list[Report], Report | None]:
    """Describes `gpu(0)`, `gpu(1)` and so on, or else the reason why there is none."""
    if settings.simulated_gpus:
        return [{"id": i, "simulated": True} for i in range(settings.simulated_gpus)], None
    try:
        cards = probe.cards()
    except libraries.UnusableError as problem:
        return [], _describe_problem(problem)
    return [{"id": i, "simulated": False, **card._asdict()} for i, card in enumerate(cards)], None


def _library_problems() -> list[Report]:
    """Why cuBLAS or CuPy cannot be loaded. Only some operators need them."""
    problems = []
    for load in (probe.cublas_path, libraries.cupy):
        try:
            load()
        except libraries.UnusableError as problem:
            problems.append(_describe_problem(problem))
    return problems


def _describe_problem(problem: libraries.UnusableError) -> Report:
    return {"kind": problem.kind, "cause": problem.cause, "remedy": problem.remedy}


def _self_test(gpus: int, steps: list[str]) -> list[Report]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        by_gpu = list(pool.map(lambda device_id: check_gpu(device_id, steps), range(gpus)))
    return [{"gpu": i, **each._asdict()} for i, outcomes in enumerate(by_gpu) for each in outcomes]


def _self_test_rows(report: Report) -> Report:
    rows = {}
    for gpu in report["gpus"]:
        name = f"gpu({gpu['id']})"
        outcomes = [each for each in report["self_test"] if each["gpu"] == gpu["id"]]
        if outcomes:
            passed = sum(each["status"] == PASSED for each in outcomes)
            rows[name] = f"{passed} of {len(outcomes)} kinds of step agree with the CPU"
        for status, label in ((FAILED, "FAILED"), (NOT_RUN, "not run")):
            rows |= {
                f"{name} {each['step']}": f"{label}: {each['detail']}".replace("\n", "\n    ")
                for each in outcomes
                if each["status"] == status
            }
    return rows


def _describe_gpu(gpu: Report) -> str:
    if gpu["simulated"]:
        return "simulated: it runs on the CPU, because PLAIT_SIMULATE_GPUS is set"
    memory = gpu["memory_bytes"] / 2**30
    return f"{gpu['name']}, {memory:.1f} GiB, compute capability {gpu['compute_capability']}"


def _as_text(report: Report) -> str:
    cpu = report["cpu"]
    instructions = " ".join([cpu["architecture"], *cpu["extensions"]])
    devices = {"cpu": f"{cpu['cores']} usable cores, {instructions}"}
    devices |= {f"gpu({gpu['id']})": _describe_gpu(gpu) for gpu in report["gpus"]}
    if problem := report["gpu_problem"]:
        devices |= {"gpu": f"none: {problem['cause']}", "remedy": problem["remedy"]}
    sections = {
        "Versions": {VERSIONS[key]: value or "none" for key, value in report["versions"].items()},
        "Devices": devices,
        "Libraries": {
            each["kind"].replace("_", " "): f"{each['cause']}. {each['remedy']}"
            for each in report["library_problems"]
        },
        "Settings": report["settings"],
        "Environment": report["environment"],
        "Self-test": _self_test_rows(report),
    }
    return "\n\n".join(_section(title, rows) for title, rows in sections.items() if rows)


def _section(title: str, rows: Report) -> str:
    width = max(map(len, rows))
    return "\n".join([title, *(f"  {name:{width}}  {value}" for name, value in rows.items())])
