"""MXNet's profiler calls, which drive one profile for the whole process."""

import json
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from plait.engine._errors import ArgumentError
from plait.engine._exit import after_shut_down
from plait.engine._trace import clock
from plait.profiler._chrome import chrome_trace
from plait.profiler._profile import Format, Profile, as_path, format_of
from plait.profiler._summary import Times

_OPTIONS = (
    "filename",
    "profile_all",
    "profile_symbolic",
    "profile_imperative",
    "profile_memory",
    "profile_api",
    "continuous_dump",
    "dump_period",
    "aggregate_stats",
    "profile_process",
)
_SORT_KEYS = {
    "total": "total",
    "avg": "mean",
    "min": "shortest",
    "max": "longest",
    "count": "calls",
}


@dataclass
class _State:
    path: Path = Path("profile.json")
    profile: Profile = field(default_factory=Profile)
    is_running: bool = False
    """True from `start` to `stop`, also during a pause."""
    is_finished: bool = False
    reset_at: int = 0
    writer_pid: int | None = None
    """The process that must write the file at exit. Its forked children must not."""


_state = _State()


def set_config(**options: object) -> None:
    """Set the `filename` that `dump` writes. MXNet's other options are accepted, and do nothing."""
    for name in options:
        _check_choice("set_config: an option", name, _OPTIONS)
    _check_process("set_config", options.get("profile_process", "worker"))
    if "filename" in options:
        _state.path = as_path(options["filename"], "set_config: filename")


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start recording with "run", or end it with "stop"."""
    _check_choice("set_state: state", state, ("run", "stop"))
    _check_process("set_state", profile_process)
    if state == "run":
        start()
    else:
        stop()


def start() -> None:
    """Start recording. What `dump` has not written by exit is written then."""
    if _state.is_finished:
        _state.profile, _state.is_finished = Profile(), False
    _state.is_running, _state.writer_pid = True, os.getpid()
    _state.profile._start()


def stop() -> None:
    """Stop recording, without waiting for anything."""
    _state.is_running = False
    _state.profile._stop()


def pause(profile_process: str = "worker") -> None:
    """Leave out the tasks that are submitted until `resume`."""
    _check_process("pause", profile_process)
    _state.profile._stop()


def resume(profile_process: str = "worker") -> None:
    """Record again after `pause`."""
    _check_process("resume", profile_process)
    if _state.is_running:
        _state.profile._start()


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Wait for the recorded tasks and write the file: `.html`, `.dot`, or else a Chrome trace.

    If `finished`, recording stops, and the next `start` begins an empty profile.
    """
    _check_process("dump", profile_process)
    if finished:
        stop()
    _state.profile._trace.wait()
    _state.profile._write(*_destination())
    _state.is_finished |= bool(finished)
    if not _state.is_running:
        _state.writer_pid = None


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """Wait for the recorded tasks and return their summary, as a "table" or as "json".

    With `reset`, the next call covers only what came after this one.
    """
    _check_choice("dumps: format", format, ("table", "json"))
    _check_choice("dumps: sort_by", sort_by, _SORT_KEYS)
    _state.profile._trace.wait()
    summary = _state.profile._summary(rows=None, since=_state.reset_at)
    if reset:
        _state.reset_at = clock()
    summary._sort(_SORT_KEYS[sort_by], ascending)
    if format == "table":
        return str(summary)
    groups = {"operator": {name: _in_ms(times) for name, times in summary.operators.items()}}
    for (domain, name), times in summary._spans.items():
        groups.setdefault(domain, {})[name] = _in_ms(times)
    units = {"Time": "ms", "Memory": "kB"}
    return json.dumps({"Time": groups, "Memory": {}, "Unit": units}, indent=4)


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The old spelling of `set_config`."""
    _check_choice("profiler_set_config: mode", mode, ("symbolic", "all"))
    set_config(filename=filename)


def profiler_set_state(state: str = "stop") -> None:
    """The old spelling of `set_state`."""
    set_state(state)


def dump_profile() -> None:
    """The old spelling of `dump`."""
    dump()


def _destination() -> tuple[Path, Format]:
    return _state.path, format_of(_state.path, default=chrome_trace)


def _write_at_exit() -> None:
    if _state.writer_pid == os.getpid():
        _state.profile._write_at_exit(*_destination())


def _in_ms(times: Times) -> dict[str, float]:
    seconds = {"Total": times.total, "Min": times.shortest, "Max": times.longest, "Avg": times.mean}
    return {"Count": times.calls, **{key: round(1e3 * value, 6) for key, value in seconds.items()}}


def _check_choice(what: str, value: object, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ArgumentError(f"{what} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def _check_process(what: str, process: object) -> None:
    if process != "worker":
        raise ArgumentError(
            f"{what}: profile_process must be 'worker', not {process!r}: Plait has no servers"
        )


after_shut_down.append(_write_at_exit)
