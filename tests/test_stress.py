"""`plait stress` passes, and can fail."""

import json

import pytest
from support import run_python, run_script

from plait import nd
from plait.__main__ import main
from plait.stress import pipeline

BRIEF = ["stress", "--seconds", "0.2", "--seed", "4"]


def test_the_json_report():
    report = json.loads(run_python("-m", "plait", *BRIEF, "--json").stdout)
    small, real = report["scenarios"]
    assert (report["ok"], report["seed"]) == (True, 4)
    assert small["inline"] > 0
    assert real["on_workers"] > 0
    assert all(each["closures"] == each["passes"] > 0 for each in (small, real))


def test_the_table(capsys):
    assert main(BRIEF) == 0
    table = capsys.readouterr().out
    assert all(text in table for text in ("seed 4", "on workers", "pipeline-real", "matched NumPy"))


def test_it_passes_in_sync_mode():
    assert "sync engine" in run_python("-m", "plait", *BRIEF, PLAIT_ENGINE="sync").stdout


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scores, found: (scores * 0.5, found), "topk differs"),
        (lambda scores, found: (scores, found * 0.5), "gather_nd differs"),
        (lambda scores, found: (scores, found[nd.array([0, 2])]), "index 2 is out of range"),
    ],
)
def test_a_wrong_or_failed_result_fails_it(monkeypatch, capsys, spoil, message):
    peaks = pipeline.peaks
    monkeypatch.setattr(pipeline, "peaks", lambda heat, k: spoil(*peaks(heat, k)))
    assert main(BRIEF) == 1
    output = capsys.readouterr().out
    assert message in output
    assert "plait stress --seed 4 --seconds 0.2" in output


def test_no_task_on_a_worker_fails_it():
    result = run_script(
        f"""
        from plait.__main__ import main
        mx._core.swap_inline_limit(float("inf"))
        sys.exit(main({BRIEF}))
        """,
        status=1,
    )
    assert "no task ran on a worker" in result.stdout


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "soon"])
def test_a_bad_duration_is_refused(capsys, seconds):
    with pytest.raises(SystemExit, match="2"):
        main(["stress", "--seconds", seconds])
    assert "must be a number above 0" in capsys.readouterr().err
