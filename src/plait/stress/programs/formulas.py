"""The expressions that float programs evaluate and differentiate.

A formula is a few layers applied to `x`, and may use a second array `y`. Each layer keeps the shape
and has a finite gradient everywhere. The last step is a sine, which keeps the values small without
making different inputs equal.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Face = Literal["nd", "np"]


class Layer(NamedTuple):
    """Its source for each face. `{h}` is the result of the layer before."""

    nd: str
    np: str = ""
    """Empty if it differs only in the module's name."""


LAYERS = {
    "tanh": Layer("nd.tanh({h})"),
    "gaussian": Layer("nd.exp(-nd.square({h}))"),
    "log": Layer("nd.log1p(nd.abs({h}))"),
    "product": Layer("({h} * nd.cos(y))"),
    "quotient": Layer("({h} / (2 + nd.sin(y)))"),
    "maximum": Layer("nd.maximum({h}, y)"),
    "where": Layer("nd.where(y > 0, {h}, x)"),
    "reverse": Layer("{h}[::-1]"),
    "centre": Layer("(y - {h}.mean(axis=1, keepdims=True))"),
    "column sums": Layer("(x + {h}.sum(axis=0, keepdims=True) / 8)"),
    "cumsum": Layer("nd.cumsum({h} / x.shape[1], axis=1)"),
    "sort": Layer("nd.sort({h}, axis=0)"),
    "softmax": Layer("nd.softmax({h}, axis=0)", "npx.softmax({h}, axis=0)"),
    "matmul": Layer(
        "nd.dot(nd.tanh(nd.dot({h} / x.shape[1], y.T)), x)", "(np.tanh({h} / x.shape[1] @ y.T) @ x)"
    ),
    "repeated row": Layer("{h}[[0] * len(x)]"),  # its gradient adds all rows into one
    "cast": Layer("nd.tanh({h}).astype('float16').astype(x.dtype)"),
}


def formula_source(layers: Sequence[str], face: Face) -> str:
    """Returns the formula as a lambda of `x` and `y`, whose result depends on both."""
    source = "x"
    for layer in map(LAYERS.__getitem__, layers):
        template = layer.nd if face == "nd" else layer.np or layer.nd.replace("nd.", "np.")
        source = template.format(h=source)
    return f"lambda x, y: {face}.sin({source} + y / 2)"
