"""What can be checked of `make mutants` and `make sanitize` without a build."""

import importlib
import sys

import pytest
from support import ROOT


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module


def test_every_mutant_still_applies(script):
    mutants = script("mutants")
    files = mutants.sources()
    for mutant in mutants.MUTANTS.values():
        assert mutants.planted(mutant, files) != files


def test_a_mutant_that_no_longer_applies_is_an_error(script):
    mutants = script("mutants")
    mutant = mutants.MUTANTS["lost-failure"]
    with pytest.raises(LookupError, match=r"task\.cpp, but it is there 0 times"):
        mutants.planted(mutant, {})


def test_the_sanitizers_leave_out_only_the_scenarios_that_they_cannot_run(script):
    sanitize = script("sanitize")
    thread, address = (
        {name for name, scenario in sanitize.SCENARIOS.items() if not sanitizer.can_run(scenario)}
        for sanitizer in sanitize.SANITIZERS.values()
    )
    assert address == {"varying-shapes", "out-of-memory"}
    assert thread - address == {name for name in sanitize.SCENARIOS if name.startswith("fork-")}


def test_only_a_refused_allocation_is_no_sanitizer_report(script):
    is_report = script("sanitize").is_report
    refusal = "==1==WARNING: AddressSanitizer failed to allocate 0x400000000000000 bytes\n"
    assert not is_report(refusal)
    assert is_report(refusal + "==1==ERROR: AddressSanitizer: heap-use-after-free\n")


def test_a_sanitizer_run_keeps_the_end_of_a_failure_and_the_headline_of_a_report(script, capsys):
    sanitize = script("sanitize")
    program = "print(*range(100), sep='\\n'); raise SystemExit('the cause')"
    status, ending = sanitize.run([sys.executable, "-c", program])
    assert (status, ending.splitlines()[-2:]) == (1, ["99", "the cause"])
    assert capsys.readouterr().out.startswith("0\n1\n")
    assert sanitize.headline("====\nWARNING\nSUMMARY: data race\n====\n") == "SUMMARY: data race"
    assert sanitize.headline("\nCHECK failed\n  #0 frame\n") == "CHECK failed"
