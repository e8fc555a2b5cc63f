"""Programs written against a release keep working: the public interface only grows.

`released.txt` lists it. Add a line there for each new public name, and extend a line for each new
parameter. Never remove or narrow one.
"""

import inspect
import math
from pathlib import Path

import pytest
from support import ROOT, run_python

HERE = Path(__file__).parent
POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def by_name(lines):
    return {line.partition("(")[0]: line for line in lines}


def parameters(line):
    listed = line.partition("(")[2].removesuffix(")")
    function = eval(f"lambda {listed}: 0", {"inf": math.inf, "nan": math.nan})
    return list(inspect.signature(function).parameters.values())


def accepts_every_call(new_line, old_line):
    """Whether each call that fits the old parameters means the same with the new ones."""
    if "(" not in old_line:
        return True
    if "(" not in new_line:
        return False
    old, new = parameters(old_line), parameters(new_line)
    matched = []
    for position, before in enumerate(old):
        if before.kind in VARIADIC:
            candidates = [each for each in new if each.kind == before.kind]
        elif before.kind in POSITIONAL:
            candidates = [each for each in new[position : position + 1] if each.kind in POSITIONAL]
        else:
            candidates = new
        if before.kind in (before.POSITIONAL_OR_KEYWORD, before.KEYWORD_ONLY):
            named = (each for each in candidates if each.name == before.name)
            candidates = [each for each in named if each.kind != each.POSITIONAL_ONLY]
        if not candidates:
            return False
        if before.default is not before.empty and repr(candidates[0].default) != repr(
            before.default
        ):
            return False
        matched.append(candidates[0])
    added = (each for each in new if each not in matched)
    return all(each.kind in VARIADIC or each.default is not each.empty for each in added)


@pytest.fixture(scope="module")
def released():
    return by_name((HERE / "released.txt").read_text().splitlines())


@pytest.fixture(scope="module")
def current():
    return by_name(run_python(HERE / "survey.py", ROOT / "docs").stdout.splitlines())


def test_nothing_released_is_removed_or_narrowed(released, current):
    assert [name for name in released if name not in current] == []
    changes = [(current[name], line) for name, line in released.items()]
    assert [change for change in changes if not accepts_every_call(*change)] == []


def test_everything_public_is_listed(released, current):
    unlisted = [line for name, line in current.items() if released.get(name) != line]
    assert not unlisted, "\n".join(
        ["Make these private, or put them in tests/interface/released.txt:", *unlisted]
    )


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        ("f(x, /, axis=0, *, out=None)", True),
        ("f(data, axis=0, keepdims=False, out=None, **options)", True),
        ("f(x, /, axis=0)", False),
        ("f(x, /, axis=1, *, out=None)", False),
        ("f(x, /, dim=0, *, out=None)", False),
        ("f(x, /, *, axis=0, out=None)", False),
        ("f(x, axis=0, /, *, out=None)", False),
        ("f(x, /, keepdims=False, axis=0, *, out=None)", False),
        ("f(x, /, axis=0, *, out=None, dtype)", False),
        ("f", False),
    ],
)
def test_a_narrowed_signature_is_noticed(new, accepted):
    assert accepts_every_call(new, "f(x, /, axis=0, *, out=None)") == accepted
