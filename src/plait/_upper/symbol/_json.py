"""MXNet's `-symbol.json` files.

Before 0.9 a node had `param` for its operator and `attr` for annotations, and its auxiliary states
were not inputs. Until 1.0 both were in `attr`, and since then they are in `attrs`.
"""

import json
import reprlib
from collections.abc import Sequence
from typing import Any

from plait._upper.symbol._attributes import HINTS, as_texts, is_annotation
from plait._upper.symbol._graph import Entry, Node, make_call, nodes_of
from plait._upper.symbol._legacy import WITHOUT_LABEL
from plait._upper.symbol._operators import find_operator
from plait.engine._errors import FormatError, PlaitError

MOST_BYTES = 1 << 28
MOST_ENTRIES = 1 << 20
"""The limit on the outputs of all a file's nodes together."""


def write_graph(heads: Sequence[Entry], remove_amp_cast: bool) -> str:
    nodes = nodes_of(heads)
    places: dict[Entry, list[int]] = {}
    records: list[dict[str, Any]] = []
    states = {entry for node in nodes for entry in node.states}
    for node in nodes:
        inputs = [places[entry] for entry in node.inputs]
        if remove_amp_cast and node.kind in ("amp_cast", "amp_multicast"):
            places.update({(node, at): place for at, place in enumerate(inputs)})
            continue
        attributes = dict(node.attributes)
        if node.operator and node.operator.is_variadic and node.kind not in _UNCOUNTED:
            attributes.setdefault("num_args", str(len(inputs)))
        for at in range(len(node.outputs)):
            places[node, at] = [len(records), at, int((node, at) in states)]
        described = {"attrs": dict(sorted(attributes.items()))} if attributes else {}
        records.append({"op": node.kind, "name": node.name, **described, "inputs": inputs})
    graph = {
        "nodes": records,
        "arg_nodes": [at for at, record in enumerate(records) if record["op"] == "null"],
        "heads": [places[entry] for entry in heads],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    return json.dumps(graph, indent=2, ensure_ascii=False)


_UNCOUNTED = ("Custom", "amp_multicast")


def read_graph(text: str | bytes) -> list[Entry]:
    if len(text) > MOST_BYTES:
        raise FormatError(f"a graph takes at most {MOST_BYTES} bytes")
    try:
        graph = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"this is not a graph in JSON: {error}") from None
    records, heads = _field(graph, "nodes", list), _field(graph, "heads", list)
    if len(records) > MOST_ENTRIES:
        raise FormatError(f"a graph has at most {MOST_ENTRIES} nodes, not {len(records)}")
    if not heads:
        raise FormatError("the graph has no heads")
    version = _version_of(graph)
    nodes: list[Node] = []
    entries = 0
    for at, record in enumerate(records):
        try:
            nodes.append(_read_node(record, nodes, version))
            entries += len(nodes[-1].outputs)
            if entries > MOST_ENTRIES:
                raise FormatError(f"the nodes have more than {MOST_ENTRIES} outputs in all")
        except PlaitError as error:
            name = record.get("name") if isinstance(record, dict) else None
            message = str(error)
            if message.startswith(f"node {name!r} ("):
                message = message.partition("): ")[2]
            label = f"node {at}, {name[:200]!r}" if isinstance(name, str) else f"node {at}"
            raise FormatError(f"{label}: {message}") from None
    return [_read_entry(head, nodes, "a head") for head in heads]


def _field(record: Any, key: str, kind: type, default: Any = None) -> Any:
    value = record.get(key, default) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise FormatError(f"{key!r} must be a {kind.__name__}, not {reprlib.repr(value)}")
    return value


def _version_of(graph: dict[str, Any]) -> int:
    match _field(graph, "attrs", dict, {}).get("mxnet_version"):
        case ["int", int(version)]:
            return version
        case None:
            return 800
        case other:
            raise FormatError(f"mxnet_version cannot be {reprlib.repr(other)}")


def _read_entry(place: Any, nodes: list[Node], what: str) -> Entry:
    if not (isinstance(place, list) and len(place) in (2, 3) and {*map(type, place)} == {int}):
        raise FormatError(f"{what} must be [node, output, version], not {reprlib.repr(place)}")
    if not 0 <= place[0] < len(nodes):
        raise FormatError(
            f"{what} is node {place[0]}, which does not come before it: "
            "the graph has a cycle, or is damaged"
        )
    node = nodes[place[0]]
    if not 0 <= place[1] < len(node.outputs):
        raise FormatError(f"{what} is output {place[1]} of {node}, which has {len(node.outputs)}")
    return node, place[1]


def _read_node(record: Any, earlier: list[Node], version: int) -> Node:
    kind, name = _field(record, "op", str), _field(record, "name", str)
    inputs = [_read_entry(each, earlier, "an input") for each in _field(record, "inputs", list)]
    attributes = _read_attributes(record)
    if kind == "null":
        if inputs:
            raise FormatError("a variable cannot have inputs")
        return Node(name, attributes)
    operator = find_operator(kind)
    if version < 905 and kind in ("argmax", "argmin") and attributes.get("axis") == "-1":
        del attributes["axis"]  # it meant all axes
    for_inputs = {  # such as weight_lr_mult
        (key.removesuffix(f"_{hint}"), hint): attributes.pop(key)
        for key in list(attributes)
        for hint in HINTS
        if key.endswith(f"_{hint}")
    }
    node = make_call(operator, name, attributes, inputs, {})
    may_lack = len(node.states) + (node.kind in WITHOUT_LABEL)
    if len(inputs) < len(node.inputs) - may_lack:
        raise FormatError(f"{kind} takes the inputs {list(node.roles)}, but has {len(inputs)}")
    if attributes.get("num_args", str(len(inputs))) != str(len(inputs)) and kind != "UpSampling":
        raise FormatError(f"num_args is {attributes['num_args']}, but it has {len(inputs)} inputs")
    sources = dict(zip(node.roles, node.inputs, strict=True))
    for (role, hint), text in for_inputs.items():
        if role in sources:
            sources[role][0].attributes[f"__{hint}__"] = text
    return node


def _read_attributes(record: dict[str, Any]) -> dict[str, str]:
    attributes = {}
    for section in ("param", "attr", "attrs"):
        for key, value in _field(record, section, dict, {}).items():
            if not isinstance(value, str):
                raise FormatError(f"{key!r} must be a string, not {reprlib.repr(value)}")
            is_users = section == "attr" and "param" in record
            if is_users and not is_annotation(key) and not key.endswith(HINTS):
                key = f"__{key}__"
            attributes[key] = value
    return as_texts(attributes)
