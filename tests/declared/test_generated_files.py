"""What `help`, editors and the operator table say of the operators."""

import inspect
import pydoc
import re
import sys
from pathlib import Path

import jedi
import pytest
from support import ROOT, run_python

from plait import nd


def test_the_table_and_the_stubs_are_up_to_date():
    run_python(ROOT / "scripts/generate", "--check")


def test_the_table_tells_gradients_and_trips_to_the_host():
    rows = re.findall(
        r"^\| `([\w.]+)`.*\| (\w*) \| (\w*) \|$", (ROOT / "docs/operators.md").read_text(), re.M
    )
    marks = {name: (gradient, host) for name, gradient, host in rows}
    assert marks["dot"] == marks["BatchNorm"] == marks["reshape"] == ("yes", "")
    assert marks["argmax"] == marks["stop_gradient"] == marks["sgd_update"] == ("", "")
    assert marks["SoftmaxOutput"] == ("own", "")
    assert (marks["linalg.inverse"], marks["ROIPooling"]) == (("yes", ""), ("yes", "yes"))


def test_help_shows_signatures_and_docstrings():
    assert list(inspect.signature(nd.topk).parameters)[:3] == ["data", "axis", "k"]
    assert next(iter(inspect.signature(nd.ones(1).sum).parameters)) == "axis"
    for subject in nd.topk, nd:
        text = " ".join(pydoc.render_doc(subject, renderer=pydoc.plaintext).split())
        assert re.search(r"topk\( ?data, axis=-1, k=1, [^)]*\) The `k` largest", text)


def test_the_file_that_mypy_checks_also_runs():
    run_python(Path(__file__).with_name("typed_use.py"))


@pytest.mark.parametrize(
    ("called", "parameter", "words"),
    [
        ("nd.topk", "ret_typ", "The `k` largest"),
        ("nd.ones(3).sum", "exclude", "The sum."),
        ("nd.array([1]).astype", "dtype", "A copy in another dtype"),
        ("mx.random.uniform", "low", "Draws from"),
        ("np.array([1]).sum", "initial", "sum"),
    ],
)
def test_an_editor_finds_the_signature_and_the_docstring(
    called, parameter, words, tmp_path, monkeypatch
):
    # Another process could read a file of the shared cache that is half written.
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    script = jedi.Script(
        f"import plait as mx\nfrom plait import nd, np\n{called}(",
        project=jedi.Project(ROOT / "src"),
        # Outside this environment: jedi cannot see past an editable install's import hook.
        environment=jedi.create_environment(sys._base_executable, safe=False),
    )
    signatures = script.get_signatures()
    assert parameter in [each.name for signature in signatures for each in signature.params]
    assert any(words in signature.docstring(raw=True) for signature in signatures)
