"""The stubs, examples and docs agree with the code."""

import ast
import re

import pytest
from support import ROOT, run_python

from plait import _core

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def declared(body):
    found = {}
    for node in body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            found[node.name] = node
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            found[(node.target if isinstance(node, ast.AnnAssign) else node.targets[0]).id] = node
    return found


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stub_names_exactly_what_the_compiled_module_has():
    stub = declared(ast.parse((ROOT / "src/plait/_core.pyi").read_text()).body)
    assert public(stub) == public(vars(_core))
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert public(declared(node.body)) == public(vars(getattr(_core, name))), name


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_prints_the_same_in_both_modes(example):
    threaded, sync = (run_python(example, PLAIT_ENGINE=mode) for mode in ("threaded", "sync"))
    assert threaded.stdout == sync.stdout != ""


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page):
    text = page.read_text()
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists(), link
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert run_python("-c", code).stderr == ""


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_links_name_headings_that_exist(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
        assert anchor in anchors(page.parent / file if file else page), f"{file}#{anchor}"


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_paths_and_make_targets_in_a_developers_page_exist(page):
    text = (ROOT / page).read_text()
    package = ROOT / "src/plait"
    bases = ROOT, package, package / "ops/backends/cpu", package / "ops/backends/gpu"
    for path in re.findall(r"`([a-z_.]+/[a-z_./]*)`", text):
        assert any((base / path).exists() for base in bases), path
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"`make ([a-z-]+)", text)) <= set(targets)
