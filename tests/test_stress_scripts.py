"""What can be checked of `make mutants` and `make sanitize` without a build."""

import importlib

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


def test_only_a_refused_allocation_is_no_sanitizer_report(script):
    is_report = script("sanitize").is_report
    refusal = "==1==WARNING: AddressSanitizer failed to allocate 0x400000000000000 bytes\n"
    assert not is_report(refusal)
    assert is_report(refusal + "==1==ERROR: AddressSanitizer: heap-use-after-free\n")
