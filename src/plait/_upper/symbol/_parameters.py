"""The shapes that operators require of their parameters, given their data."""

import math
from collections.abc import Mapping

from plait._upper import operator as custom
from plait._upper.symbol._attributes import sizes
from plait._upper.symbol._graph import Node
from plait._upper.symbol._operators import BINARY, Options
from plait.ops.core.attributes import axis_of, integer
from plait.ops.core.specs import Shape

_SAME_SHAPES = {
    *(f"_{stem}" for stem in BINARY),
    *"""elemwise_add elemwise_sub elemwise_mul elemwise_div add_n stack Cast amp_cast _copy
    BlockGrad Dropout Activation LRN relu sigmoid tanh exp log sqrt square abs negative clip
    """.split(),  # noqa: SIM905
}


def keeps_shape(node: Node) -> bool:
    """Whether its inputs and its output all have one shape."""
    return node.kind.endswith("_scalar") or (node.kind in _SAME_SHAPES and node.kind != "stack")


def required_shapes(node: Node, known: Mapping[str, Shape]) -> Mapping[str, Shape]:
    """The shapes of some of a node's inputs, by role, which follow from the `known` ones."""
    kind, options = node.kind, node.options

    def size(key: str, default: int | None = None) -> int:
        return integer(key, options.get(key, default), 1)

    if kind == "Embedding":
        return {"weight": (size("input_dim"), size("output_dim"))}
    if known and kind in _SAME_SHAPES:
        return dict.fromkeys(node.roles, next(iter(known.values())))
    if not node.roles or (data := known.get(node.roles[0])) is None:
        return {}
    match kind:
        case "FullyConnected":
            width = math.prod(data[1:]) if options.get("flatten", True) else data[-1]
            return {"weight": (size("num_hidden"), width), "bias": (size("num_hidden"),)}
        case "Convolution" | "Deconvolution":
            filters, groups = size("num_filter"), size("num_group", 1)
            is_last = str(options.get("layout")).endswith("C")
            channels = data[-1 if is_last else 1]
            first, second = (filters, channels) if kind == "Convolution" else (channels, filters)
            kernel = sizes(options.get("kernel"))
            rest = (*kernel, second // groups) if is_last else (second // groups, *kernel)
            return {"weight": (first, *rest), "bias": (filters,)}
        case "BatchNorm" | "_contrib_SyncBatchNorm" | "InstanceNorm" | "LayerNorm" | "LeakyReLU":
            default = -1 if kind == "LayerNorm" or len(data) == 1 else 1
            return dict.fromkeys(
                node.roles[1:], (data[axis_of(data, options.get("axis", default))],)
            )
        case "GroupNorm":
            return dict.fromkeys(node.roles[1:], (size("num_groups", 1),))
        case "UpSampling":
            width = 2 * size("scale") - size("scale") % 2
            return {"weight": (data[1], 1, width, width)}
        case "SoftmaxOutput" if options.get("multi_output"):
            return {"label": (data[0], math.prod(data[2:]))}
        case "SoftmaxOutput":
            return {"label": data[:-1] if options.get("preserve_shape") else data[:1]}
        case "softmax_cross_entropy":
            return {"label": data[:1]}
        case "LinearRegressionOutput" | "LogisticRegressionOutput" | "MAERegressionOutput":
            return {"label": data[:1] if data[1:] == (1,) else data}
        case "SequenceMask" | "SequenceLast" | "SequenceReverse":
            return {"sequence_length": (data[1 - options.get("axis", 0)],)}
        case "RNN":
            return _recurrent_shapes(options, data, size("state_size"), size("num_layers"))
        case "Custom":
            prop = custom._describe(**options)
            given = [list(known.get(role, ())) for role in prop.list_arguments()]
            arguments, _, *states = prop.infer_shape(given)
            shapes = zip(node.roles, [*arguments, *(states[0] if states else ())], strict=False)
            return {role: sizes(shape) for role, shape in shapes if len(shape)}
    return {}


def _recurrent_shapes(options: Options, data: Shape, width: int, layers: int) -> dict[str, Shape]:
    _, batch, features = data
    gates = {"lstm": 4, "gru": 3}.get(options.get("mode", ""), 1)
    directions = 2 if options.get("bidirectional") else 1
    projection = options.get("projection_size") or 0
    output = projection or width
    inputs = features + (layers - 1) * directions * output
    count = gates * width * (inputs + layers * (output + 2)) + layers * width * projection
    return {
        "parameters": (directions * count,),
        "state": (layers * directions, batch, output),
        "state_cell": (layers * directions, batch, width),
        "sequence_length": (batch,),
    }
