"""Reading `-symbol.json` files: old ones, damaged ones and those that an editor has saved."""

import copy
import json
from contextlib import suppress

import pytest
from upper.symbols import cases
from upper.symbols.recorded import HERE, RESULTS, assert_close

import plait as mx
from plait import sym

OLD = HERE / "version_0.7-symbol.json"


@pytest.mark.parametrize("path", sorted(HERE.glob("version_*.json")), ids=lambda path: path.name)
def test_an_old_file_means_what_it_does_in_mxnet(path):
    for symbol in (sym.load(path), sym.load_json(sym.load(path).tojson())):
        found = cases.observe(mx, symbol, (2, 1, 4, 4))
        assert found["exact"] == RESULTS[path.name]["exact"]
        assert_close(found["close"], RESULTS[path.name]["close"])


def test_old_annotations_reach_their_parameters():
    attributes = sym.load(OLD).attr_dict()["conv_weight"]
    assert (attributes["__lr_mult__"], attributes["__wd_mult__"]) == ("2", "0.5")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_may_be_saved_on_windows(encoding, tmp_path):
    (tmp_path / "saved").write_text(OLD.read_text(), encoding, newline="\r\n")
    assert sym.load(tmp_path / "saved").tojson() == sym.load(OLD).tojson()


def graph(**changes):
    node = {"op": "relu", "name": "suspect", "inputs": [[0, 0, 0]], **changes}
    return {"nodes": [{"op": "null", "name": "x", "inputs": []}, node], "heads": [[1, 0, 0]]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"op": "Teleport"}, "no operator 'Teleport'"),
        ({"op": "save"}, "no operator 'save'"),
        ({"op": "__class__"}, "no operator '__class__'"),
        ({"op": None}, "'op' must be a str"),
        ({"op": "null"}, "cannot have inputs"),
        ({"inputs": [[1, 0, 0]]}, "cycle"),
        ({"inputs": [[-1, 0, 0]]}, "cycle"),
        ({"inputs": [[0, 1, 0]]}, "output 1 of variable 'x'"),
        ({"inputs": [[0.0, 0]]}, r"must be \[node, output, version\]"),
        ({"inputs": []}, r"takes the inputs \['data'\]"),
        ({"inputs": [[0, 0]] * 2}, "given 2"),
        ({"op": "sum", "attrs": {"axes": "1"}}, "no attribute 'axes'"),
        ({"op": "sum", "attrs": {"out": "1"}}, "no attribute 'out'"),
        ({"op": "sum", "attrs": {"axis": [1]}}, "must be a string"),
        ({"op": "Concat", "attrs": {"num_args": "2"}}, "num_args is 2"),
        ({"op": "SliceChannel", "attrs": {"num_outputs": "9" * 12}}, "at most 65536 outputs"),
    ],
)
def test_a_damaged_node_is_named(changes, message):
    with pytest.raises(ValueError, match=f"node 1, 'suspect': .*{message}"):
        sym.load_json(json.dumps(graph(**changes)))


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", "[" * 10**5, '{"nodes": [], "heads": [[0, 0]]}'], ids=len
)
def test_what_is_no_graph_is_refused(text):
    with pytest.raises(mx.MXNetError, match=r"sym\.load_json"):
        sym.load_json(text)


def test_a_small_file_cannot_make_a_huge_graph():
    huge = graph(op="SliceChannel", attrs={"num_outputs": "65536"})
    huge["nodes"] += huge["nodes"][1:] * 1000
    with pytest.raises(ValueError, match=r"node 16, 'suspect': .* outputs in all"):
        sym.load_json(json.dumps(huge))


def test_an_attribute_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "open('ran', 'w')"
    symbol = sym.load_json(json.dumps(graph(op="_plus_scalar", attrs={"scalar": code})))
    with pytest.raises(mx.MXNetError, match="node 'suspect'"):
        symbol.eval(x=mx.nd.ones(1))
    assert not list(tmp_path.iterdir())


def test_any_damaged_attribute_gives_a_result_or_one_of_plaits_errors(rng):
    original = json.loads(OLD.read_text())
    places = [(at, key) for at, node in enumerate(original["nodes"]) for key in node["param"]]
    texts = ["", "()", "(0, 0)", "-1", "1.5", "None", "nan", "word", "(a,)", "(" * 999, "-" * 9999]
    shapes = []
    for at, key in places:
        damaged = copy.deepcopy(original)
        damaged["nodes"][at]["param"][key] = str(rng.choice(texts))
        with suppress(mx.MXNetError):
            shapes.append(sym.load_json(json.dumps(damaged)).infer_shape_partial(x=(2, 1, 4, 4)))
    assert 0 < len(shapes) < len(places)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        sym.load(tmp_path / "absent")


def test_saving_leaves_out_the_casts_of_mixed_precision():
    net = sym.relu(sym.amp_cast(sym.var("x"), dtype="float16"))
    assert sym.load_json(net.tojson()).infer_type()[1][0].__name__ == "float32"
    assert sym.load_json(net.tojson(remove_amp_cast=False)).infer_type()[1][0].__name__ == "float16"
