"""The settings that the engine reads from the environment, once, at import."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from plait import _core
from plait.engine._errors import ArgumentError

MAX_THREADS = 1024
MAX_SIMULATED_GPUS = 64
MAX_BACKLOG_MB = 2**24
DEBUG_LEVELS = {"0": _core.Checks.none, "1": _core.Checks.debug, "nan": _core.Checks.nan}


class Settings(NamedTuple):
    sync: bool
    threads: int
    backlog_bytes: int
    simulated_gpus: int
    checks: _core.Checks
    cuda_debug: bool
    cache_dir: Path | None


def read_settings(environ: Mapping[str, str]) -> Settings:
    naive = environ.get("MXNET_ENGINE_TYPE") == "NaiveEngine"
    mode = environ.get("PLAIT_ENGINE", "").strip() or ("sync" if naive else "threaded")
    if mode not in ("threaded", "sync"):
        raise ArgumentError(f"PLAIT_ENGINE must be 'threaded' or 'sync', not {mode!r}")
    threads = _read_integer(environ, "PLAIT_NUM_THREADS", 1, MAX_THREADS)
    backlog_mb = _read_integer(environ, "PLAIT_BACKLOG_MB", 1, MAX_BACKLOG_MB)
    simulated = _read_integer(environ, "PLAIT_SIMULATE_GPUS", 0, MAX_SIMULATED_GPUS)
    debug = environ.get("PLAIT_DEBUG", "").strip() or "0"
    if debug not in DEBUG_LEVELS:
        raise ArgumentError(f"PLAIT_DEBUG must be '0', '1' or 'nan', not {debug!r}")
    cupy_debug = environ.get("CUPY_CUDA_COMPILE_WITH_DEBUG", "").strip() == "1"
    cuda_debug = _read_integer(environ, "PLAIT_CUDA_DEBUG", 0, 1)
    return Settings(
        sync=mode == "sync" or debug != "0",
        threads=threads or usable_cores(),
        backlog_bytes=(backlog_mb or 256) * 2**20,
        simulated_gpus=simulated or 0,
        checks=DEBUG_LEVELS[debug],
        cuda_debug=cupy_debug if cuda_debug is None else bool(cuda_debug),
        cache_dir=_cache_dir(environ),
    )


def usable_cores(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The cores that this process may run on, or fewer if its container has a CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = map(int, quota_file.read_text().split())
    except (OSError, ValueError):  # no such control group, or its quota is "max"
        return cores or 1
    return min(cores or 1, math.ceil(quota / period))


def _cache_dir(environ: Mapping[str, str]) -> Path | None:
    """None for a user who has no home folder, as in some containers."""
    if chosen := environ.get("PLAIT_CACHE_DIR", "").strip():
        return Path(os.path.expanduser(chosen)).absolute()
    bases = (environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"))
    return next((Path(base, "plait") for base in bases if os.path.isabs(base)), None)


def _read_integer(environ: Mapping[str, str], name: str, lowest: int, highest: int) -> int | None:
    text = environ.get(name, "").strip()
    if not text:
        return None
    if not (text.isdecimal() and lowest <= int(text) <= highest):
        raise ArgumentError(
            f"{name} must be a whole number from {lowest} to {highest}, not {text!r}"
        )
    return int(text)


settings = read_settings(os.environ)
