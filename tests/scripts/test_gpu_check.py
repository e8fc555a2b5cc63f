"""`make gpu-check` is honest about what it could not do, and says enough to fix a failure."""

import re
import runpy
import subprocess
import sys
import time
import zipfile
from types import SimpleNamespace

import pytest
from support import DEADLINE, ROOT, run_python

check = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/gpu_check.py")))


def python(*sources):
    return check.Stage(lambda: [[sys.executable, "-c", source] for source in sources], 0)


MISSING = check.Stage(lambda: [[check.find_tool("no-such-sanitizer")]], 0)


@pytest.fixture
def run_stages(tmp_path):
    def run(**stages):
        deadline = time.monotonic() + DEADLINE
        return check.run_stages(stages, ROOT, tmp_path / "logs", deadline, ["Versions: some"])

    return run


def test_the_stages_fit_in_eight_minutes():
    reserved = sum(stage.reserved_seconds for stage in check.STAGES.values())
    assert reserved < check.TOTAL_SECONDS < 8 * 60 - check.GRACE_SECONDS


def test_a_missing_tool_is_named_and_the_rest_runs(run_stages, capfd):
    assert run_stages(first=MISSING, second=python("print(6 * 7)"))
    output = capfd.readouterr().out
    assert "NOT RUN: no-such-sanitizer is not on the PATH" in output
    assert "\n42\n" in output
    assert not run_stages(only=MISSING)


def test_a_failure_fails_the_check_and_the_rest_runs(run_stages, capfd):
    first = python("raise SystemExit(3)", "print(5 * 7)")
    assert not run_stages(first=first, second=python("print(6 * 7)"))
    output = capfd.readouterr().out
    assert "FAILED: exit status 3" in output
    assert "\n35\n" in output
    assert "\n42\n" in output


def test_a_stage_that_hangs_leaves_the_others_their_time(run_stages, capfd):
    last = python("print(6 * 7)")._replace(reserved_seconds=DEADLINE)
    assert not run_stages(first=python("import signal; signal.pause()"), last=last)
    output = capfd.readouterr().out
    assert "FAILED: it ran out of time" in output
    assert "\n42\n" in output


def test_the_report_at_the_end_has_what_a_maintainer_needs(run_stages, capfd, tmp_path):
    file = tmp_path / "test_planted.py"
    file.write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('n', range(40))\n"
        "def test_sum(n):\n"
        "    print('noise ' * 200)\n"
        "    assert n + 1 == n, f'wrong sum {n}'\n"
    )
    failing = check.Stage(lambda: [check.pytest([file], "-n0")], 0)
    table = python("print('a', 'table')")._replace(is_quoted=True)
    assert not run_stages(fine=python("print('not', 'quoted')"), tests=failing, timings=table)
    report = capfd.readouterr().out.partition("== report")[2]
    assert len(report) < check.REPORT_CHARACTERS + 2000
    for phrase in ("wrong sum 0", "40 failed", "a table", "Versions: some", 'STAGES="tests"'):
        assert phrase in report
    assert "not quoted" not in report
    command = re.search("^To repeat: (.*)", report, re.MULTILINE)[1]
    assert "40 failed" in subprocess.run(command, shell=True, capture_output=True, text=True).stdout


def test_its_tests_are_collected_without_the_packages_that_only_other_tests_need(tmp_path):
    for name in ("jedi", "mpi4py", "scipy", "torch"):
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError('no {name}')")
    for stage in ("tests", "conformance", "reductions"):
        command = check.STAGES[stage].commands()[0]
        arguments = [*command[command.index("-m") :], "-n0", "--collect-only"]
        collected = run_python(*arguments, PYTHONPATH=str(tmp_path), PLAIT_TEST_DEVICE="gpu")
        assert "::test_" in collected.stdout


def test_carried_wheels_count_as_installed(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with zipfile.ZipFile(tmp_path / "carried-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("carried/__init__.py", "")
    assert not check.installed("carried")
    check.unpack(tmp_path, tmp_path / "site")
    assert check.installed("carried")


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
