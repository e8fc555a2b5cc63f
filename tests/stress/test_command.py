"""`plait stress` passes, and reports what goes wrong."""

import json
import pty
import shlex
import signal
import subprocess
import sys

import pytest
from support import run_python, until

from plait.__main__ import main
from plait.stress import soak, supervisor
from plait.stress.messages import MemorySample
from plait.stress.report import ProgressBar
from plait.stress.rounds import MB
from plait.stress.scenarios import SCENARIOS

BRIEF = ["--seconds", "0.2", "--seed", "4"]


@pytest.fixture
def plant(monkeypatch):
    """Has each child process run some code before its job."""

    def plant(code):
        prelude = (
            "import ctypes, os, threading; from plait import _core, engine, nd\n"
            "from plait.stress import pipeline\nfrom plait.stress.faults import exit_and_fork\n"
        )
        *start, serve = supervisor.BOOTSTRAP.splitlines()
        monkeypatch.setattr(supervisor, "BOOTSTRAP", "\n".join([*start, prelude + code, serve]))

    return plant


def failure_of(capsys, scenario, *options):
    assert main(["stress", scenario, *BRIEF, *options]) == 1
    output = capsys.readouterr().out
    assert f"{scenario} FAILED" in output
    assert f"plait stress {scenario} --round " in output
    return output


@pytest.mark.parametrize("mode", ["threaded", "sync"])
def test_every_scenario_passes(mode):
    report = json.loads(
        run_python("-m", "plait", "stress", *BRIEF, "--json", PLAIT_ENGINE=mode).stdout
    )
    assert (report["ok"], report["seed"], report["engine"]) == (True, 4, mode)
    scenarios = {scenario["name"]: scenario for scenario in report["scenarios"]}
    assert list(scenarios) == list(SCENARIOS)
    assert all(each["ok"] and each["operations"] > 0 for each in scenarios.values())
    small, real = scenarios["pipeline-small"], scenarios["pipeline-real"]
    assert small["inline"] > 0
    assert all(each["closures"] == each["passes"] > 0 for each in (small, real))
    if mode == "threaded":
        assert small["on_workers"] >= small["operations"] / 3
        assert real["on_workers"] > 0
        assert scenarios["random-programs"]["on_workers"] > 0


def test_the_list_and_the_table(capsys):
    assert main(["stress", "--list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(SCENARIOS)
    assert main(["stress", "pipeline-real", *BRIEF]) == 0
    table, progress = capsys.readouterr()
    assert all(text in table for text in ("seed 4", "workers", "pipeline-real", "matched NumPy"))
    assert "pipeline-small" not in table
    assert progress == ""


def test_a_terminal_gets_a_progress_bar_that_is_erased(monkeypatch):
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        assert main(["stress", "wait-in-task"]) == 0
    shown = b""
    with open(screen, "rb", buffering=0) as reader:
        while not shown.endswith(b"\r\x1b[K"):
            shown += reader.read(4096)
    assert b"% wait-in-task" in shown


@pytest.mark.parametrize(
    ("scenario", "spoil", "message"),
    [
        ("pipeline-small", "scores * 0.5, found", "topk differs"),
        ("pipeline-shapes", "scores, found * 0.5", "gather_nd differs"),
        ("pipeline-small", "scores, found[nd.array([0, 2])]", "index 2 is out of range"),
    ],
)
def test_a_wrong_or_failed_result_fails_it(plant, capsys, scenario, spoil, message):
    plant(
        f"peaks, spoil = pipeline.peaks, lambda scores, found: ({spoil})\n"
        "pipeline.peaks = lambda heat, k: spoil(*peaks(heat, k))"
    )
    assert message in failure_of(capsys, scenario)


def test_a_missing_backward_pass_fails_it(plant, capsys):
    plant("nd.NDArray.backward = lambda self: None")
    assert "gradient differs" in failure_of(capsys, "pipeline-training")


@pytest.mark.parametrize(
    ("code", "messages"),
    [
        ("ctypes.string_at(0)", ["crash", "Segmentation fault", "in exit_with_failure"]),
        ("os._exit(0)", ["ended early"]),
        ("None", ["status 0, and not 1"]),
        (
            "(engine.push(threading.Event().wait, writes=[v := engine.Var()], name='stuck'),"
            " engine.push(int, [v], name='behind'), engine.waitall())",
            ["hang: no task finished", "'stuck' (closure)", "waiting for #0", "MainThread"],
        ),
        ("ctypes.PyDLL(None).sleep(1000)", ["hang: the process was silent", "exit_with_failure"]),
    ],
    ids=["crash", "early exit", "lost failure", "hang", "hang with the GIL"],
)
def test_a_crash_or_a_hang_is_reported_and_the_suite_goes_on(plant, capsys, code, messages):
    plant(f"exit_and_fork._failing_array = lambda: {code}")
    patience = ["--patience", "1"] * ("hang" in messages[0])
    assert main(["stress", "exit-with-failure", "raising-closure", "--json", *patience]) == 1
    failed, following = json.loads(capsys.readouterr().out)["scenarios"]
    assert all(message in failed["errors"][0] for message in messages), failed["errors"]
    assert "plait stress exit-with-failure" in failed["replay"]
    assert following["rounds"] == 1


@pytest.mark.parametrize("bug", ["x", "os.abort()"], ids=["wrong value", "crash"])
def test_a_failing_program_is_shrunk_and_its_command_replays_it(plant, capsys, bug):
    plant(f"nd.NDArray.__imul__ = lambda x, number: {bug}")
    assert main(["stress", "random-programs", "--seed", "4", "--seconds", "60", "--json"]) == 1
    (failed,) = json.loads(capsys.readouterr().out)["scenarios"]
    lines = [line for line in failed["program"].splitlines() if "# line" in line]
    assert "*= 3" in failed["program"]
    assert len(lines) <= 6, failed["program"]
    assert run_python("-c", failed["program"]).stderr == ""

    words = shlex.split(failed["replay"])
    assert main([*words[words.index("stress") :], "--seconds", "0.01", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["scenarios"][0]["rounds"] == 1


def test_a_scenario_may_fork_while_the_watchdog_is_sending(plant):
    plant(
        "from multiprocessing.connection import Connection\n"
        "send, (wanted, sending, forked) = Connection.send, (threading.Event() for _ in range(3))\n"
        "os.register_at_fork(before=lambda: wanted.set() or sending.wait())\n"
        "os.register_at_fork(after_in_parent=forked.set)\n"
        "def send_slowly(connection, message):\n"
        "    if wanted.is_set() and message is None:\n"
        "        sending.set(), forked.wait()\n"
        "    send(connection, message)\n"
        "Connection.send = send_slowly"
    )
    assert main(["stress", "fork-with-failure"]) == 0


def test_ctrl_c_ends_the_faults_that_are_running(plant, monkeypatch):
    def interrupt(*_):
        until(lambda: children)
        raise KeyboardInterrupt

    children, start = [], subprocess.Popen
    plant("threading.Event().wait()")
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: children.append(c := start(*a, **k)) or c
    )
    monkeypatch.setattr(ProgressBar, "show", interrupt)
    assert main(["stress", "wait-in-task", "raising-closure", "--patience", "1000"]) == 130
    assert {child.returncode for child in children} == {-signal.SIGKILL}


def test_a_soak_takes_turns_until_enough_operators_have_run(capsys):
    assert main(["stress", "row-chains", "--operations", "1_000", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["soak"]["operators"] == report["scenarios"][0]["operations"] >= 1000
    assert report["soak"]["memory"][-1]["least_resident_bytes"] > MB


@pytest.mark.parametrize(
    ("resident", "cached", "growth"),
    [
        (lambda turn: 100 + 4 * turn, lambda turn: 0, 44),
        (lambda turn: 100 + 4 * turn, lambda turn: 4 * turn, 0),
        (lambda turn: 100 + 20 * min(turn, 10), lambda turn: 0, 0),
        (lambda turn: 100 + 200 * (turn == 38), lambda turn: 0, 0),
    ],
    ids=["a leak", "the pool", "a cache that fills", "a peak"],
)
def test_only_lasting_growth_counts_against_a_soak(resident, cached, growth):
    samples = [
        MemorySample(turn, turn, resident(turn) * MB, cached(turn) * MB) for turn in range(40)
    ]
    assert soak.growth(samples) == growth * MB
    assert soak.growth(samples[:-1]) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(
            (["--seconds", s], "must be a number above 0")
            for s in ["0", "-1", "nan", "inf", "soon"]
        ),
        (["--patience", "0"], "must be a number above 0"),
        (["--operations", "0"], "must be a whole number from 1"),
        (["--round", "-1"], "must be a whole number from 0"),
        (["pipelines"], "must be one of pipeline-small, "),
    ],
)
def test_a_bad_option_is_refused(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main(["stress", *arguments])
    assert message in capsys.readouterr().err
