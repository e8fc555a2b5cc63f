"""Every CuPy name and keyword that Plait uses, or that a simulated GPU offers, is real."""

import ast
from operator import attrgetter

import cupy
import numpy as np
import pytest
from real_cupy import find, keywords
from support import ROOT

from plait.engine.gpu.simulator import names as names
from plait.engine.gpu.simulator.xp import DeviceArray, xp

FUNCTIONS = names.NEEDS_NO_ARRAY | names.NEEDS_AN_ARRAY
SOURCES = [
    # In the simulator, `xp` is the module that defines the stand-in.
    *(path for path in sorted((ROOT / "src/plait").rglob("*.py")) if "simulator" not in path.parts),
    ROOT / "benchmarks/gpu.py",
    ROOT / "tests/engine/gpu/test_hardware.py",
]


def public(namespace):
    return [name for name in vars(namespace) if not name.startswith("_")]


def test_the_stand_in_has_only_cupys_names():
    assert [name for name in public(xp) if not hasattr(cupy, name)] == []
    assert [name for name in public(DeviceArray) if not hasattr(cupy.ndarray, name)] == []
    assert all(getattr(cupy, name) is getattr(np, name) for name in names.SAME_AS_NUMPY)
    assert all(isinstance(getattr(cupy, name), cupy.ufunc) for name in names.UFUNCS)
    assert FUNCTIONS.keys() | names.METHODS.keys() >= names.BLOCKING


def test_the_stand_in_takes_only_cupys_keywords():
    by_hand = ("array", "asarray", "asnumpy", "ndarray.get", "ndarray.set")
    offered = {
        **FUNCTIONS,
        **{f"linalg.{name}": taken for name, taken in names.LINALG.items()},
        **{f"ndarray.{name}": taken for name, taken in names.METHODS.items()},
        **{name: keywords(attrgetter(name)(xp)) for name in by_hand},
    }
    unknown = {name: taken - keywords(find(name)) for name, taken in offered.items()}
    assert {name: extra for name, extra in unknown.items() if extra} == {}


def test_the_stand_ins_ufuncs_have_only_cupys_methods():
    for method in ("reduce", "accumulate", "at"):
        assert names.UFUNC_METHOD_KEYWORDS[method] <= keywords(getattr(cupy.ufunc, method))
    assert all(find(name)._scatter_op for name in names.UFUNC_METHODS["at"])


def test_cupys_ufuncs_take_the_keywords_that_we_suppose():
    """They have no signature, but they check keywords before they count arguments or need a GPU."""
    with pytest.raises(TypeError, match="Wrong arguments"):
        cupy.add(where=True)
    later_errors = TypeError, cupy.cuda.runtime.CUDARuntimeError
    with pytest.raises(later_errors, match=r"Wrong number of arguments|cudaError"):
        cupy.add(out=None, dtype=None, casting="unsafe")
    assert keywords(cupy.add) == names.UFUNC_KEYWORDS


def name_in_cupy(node):
    """Gives `a.b` for `xp.a.b`, `frame.xp.a.b` or `cupy.a.b`, and else None."""
    parts = []
    while isinstance(node, ast.Attribute) and node.attr not in ("xp", "cupy", "_xp", "_cupy"):
        parts.insert(0, node.attr)
        node = node.value
    rooted = isinstance(node, ast.Attribute) or getattr(node, "id", None) in ("xp", "cupy")
    return ".".join(parts) if rooted and parts else None


def mistakes(source):
    for node in ast.walk(ast.parse(source)):
        is_call = isinstance(node, ast.Call)
        if name := name_in_cupy(node.func if is_call else node):
            try:
                real = find(name)
            except AttributeError:
                yield name
                continue
            given = {each.arg for each in node.keywords if each.arg} if is_call else set()
            if given:
                yield from (f"{name}({keyword}=)" for keyword in given - keywords(real))


def test_our_code_uses_only_what_cupy_has():
    assert [(path.name, wrong) for path in SOURCES for wrong in mistakes(path.read_text())] == []


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("xp.sum(a, axis=1, keepdims=True); xp.RawModule(code=c, options=())", set()),
        ("xp.topk(a)", {"topk"}),
        ("f.xp.cuda.Streem", {"cuda.Streem"}),
        ("xp.sum(a, initial=0)", {"sum(initial=)"}),
        ("self.xp.add(a, b, where=c)", {"add(where=)"}),
        ("cupy.RawModule(source=c)", {"RawModule(source=)"}),
    ],
)
def test_a_wrong_name_or_keyword_is_caught(source, found):
    assert set(mistakes(source)) == found
