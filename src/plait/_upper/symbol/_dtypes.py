"""Deduces the dtypes in a graph, which needs no shapes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from plait._upper import operator as custom
from plait._upper.symbol._attributes import DTYPE_FLAGS
from plait._upper.symbol._graph import Entry, Node, blaming
from plait.ops.core.attributes import dtype_of
from plait.ops.core.dtypes import DType, float16, float32

_DEFAULTS = {
    "argsort": "float32",
    "one_hot": "float32",
    "shape_array": "int64",
    "size_array": "int64",
    "_image_to_tensor": "float32",
    "_random_randint": "int32",
    "_sample_multinomial": "int32",
}
_INDICES = ("index", "indices", "condition", "sequence_length", "length", "shape_like")


def infer_dtypes(nodes: Sequence[Node], given: Mapping[str, Any]) -> dict[Entry, DType]:
    """A variable with no dtype gets that of the first operator that uses it, or else float32."""
    known: dict[Entry, DType] = {}
    for node in nodes:
        with blaming(node):
            if node.operator:
                _infer_call(node, known)
            elif given.get(node.name) is not None:
                known[node, 0] = dtype_of(given[node.name])
            elif (flag := int(node.attributes.get("__dtype__", -1))) >= 0:
                known[node, 0] = np.dtype(DTYPE_FLAGS[flag])
    return {(node, 0): float32 for node in nodes} | known


def _infer_call(node: Node, known: dict[Entry, DType]) -> None:
    kind, options = node.kind, node.options
    roles = dict(zip(node.roles, node.inputs, strict=True))
    indices = ("data",) if kind == "Embedding" else _INDICES
    values = [
        known[entry] for role, entry in roles.items() if role not in indices and entry in known
    ]
    dtype = values[0] if values else float32
    if kind == "Embedding" and not values:
        dtype = dtype_of(options.get("dtype"))
    for role, entry in roles.items():
        is_statistic = "BatchNorm" in kind and role != "data" and dtype == float16
        known.setdefault(entry, float32 if is_statistic or role in indices else dtype)

    if kind == "Custom":
        prop = custom._describe(**options)
        arguments = node.inputs[: len(prop.list_arguments())]
        results = prop.infer_type([known[entry].type for entry in arguments])[1]
    elif kind == "topk":
        index = options.get("dtype", float32)
        choices = {"indices": [index], "both": [dtype, index]}
        results = choices.get(options.get("ret_typ", "indices"), [dtype])
    else:
        chosen = options.get("dtype") or options.get("out_dtype") or _DEFAULTS.get(kind, dtype)
        results = [dtype if kind == "Embedding" else chosen] + [dtype] * (len(node.outputs) - 1)
    known.update({(node, at): dtype_of(each) for at, each in enumerate(results)})
