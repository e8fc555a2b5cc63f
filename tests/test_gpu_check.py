"""`make gpu-check` and its benchmark are honest about what they could not do."""

import runpy
import sys
import time
from types import SimpleNamespace

import pytest
from support import DEADLINE, ROOT, run_python

check = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/gpu_check.py")))


def python(source):
    return check.Stage(lambda: [[sys.executable, "-c", source]], 0)


MISSING = check.Stage(lambda: [[check.find_tool("no-such-sanitizer")]], 0)


def run_stages(seconds=DEADLINE, **stages):
    return check.run_stages(stages, ROOT, time.monotonic() + seconds)


def test_the_stages_fit_in_eight_minutes():
    reserved = sum(stage.reserved_seconds for stage in check.STAGES.values())
    assert reserved < check.TOTAL_SECONDS < 8 * 60


def test_a_missing_tool_is_named_and_the_rest_runs(capfd):
    assert run_stages(first=MISSING, second=python("print(6 * 7)"))
    output = capfd.readouterr().out
    assert "NOT RUN: no-such-sanitizer is not on the PATH" in output
    assert "\n42\n" in output
    assert not run_stages(only=MISSING)


def test_a_failure_fails_the_check_and_the_rest_runs(capfd):
    assert not run_stages(first=python("raise SystemExit(3)"), second=python("print(6 * 7)"))
    output = capfd.readouterr().out
    assert "FAILED: exit status 3" in output
    assert "\n42\n" in output


def test_a_stage_that_hangs_leaves_the_others_their_time(capfd):
    last = python("print(6 * 7)")._replace(reserved_seconds=DEADLINE)
    assert not run_stages(first=python("import signal; signal.pause()"), last=last)
    output = capfd.readouterr().out
    assert "FAILED: it ran out of time" in output
    assert "\n42\n" in output


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [("CUDA_VISIBLE_DEVICES", "", "no usable GPU"), ("PLAIT_SIMULATE_GPUS", "2", "simulated")],
)
def test_only_a_real_gpu_will_do(monkeypatch, variable, value, reason):
    monkeypatch.delenv("PLAIT_SIMULATE_GPUS", raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.raises(check.MissingError, match=reason):
        check.require_gpu(ROOT)
    refusal = run_python(ROOT / "benchmarks/gpu.py", status=1, **{variable: value})
    assert refusal.stdout == ""
    assert "simulated GPU" in refusal.stderr or "gpu(0) cannot be used" in refusal.stderr
