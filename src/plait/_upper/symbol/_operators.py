"""What a graph knows of an operator: its function in `nd`, its inputs and its outputs."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from plait import ndarray as nd
from plait._upper import operator as custom
from plait._upper.symbol import _legacy
from plait._upper.symbol._attributes import is_annotation, parse, sizes
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ops.core.attributes import flag, integer
from plait.ops.core.specs import Operand, Spec, Target

Options = dict[str, Any]
"""A node's attributes as Python values, by the names that its function has for them."""

MOST_OUTPUTS = 1 << 16
_WITH_TWO_OUTPUTS = ("moments", "_linalg_slogdet", "_linalg_syevd")


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


# For each stem, such as `plus`, files have `_plus` and `_plus_scalar`. This is its name in `nd`.
BINARY = {
    **_pairs("plus=add minus=subtract mul=multiply div=divide mod=modulo hypot=broadcast_hypot"),
    **{
        name: name
        for name in """power maximum minimum equal not_equal greater greater_equal lesser
        lesser_equal logical_and logical_or logical_xor""".split()  # noqa: SIM905
    },
}
REFLECTED = ("minus", "div", "mod", "power")

# Other spellings, and the name that MXNet writes for each.
_RENAMED = _pairs("""
    _plus=elemwise_add _add=elemwise_add _grad_add=elemwise_add _minus=elemwise_sub
    _sub=elemwise_sub _mul=elemwise_mul _div=elemwise_div broadcast_plus=broadcast_add
    broadcast_minus=broadcast_sub ElementWiseSum=add_n stop_gradient=BlockGrad identity=_copy
    cast=Cast concat=Concat split=SliceChannel reshape=Reshape flatten=Flatten pad=Pad
    swapaxes=SwapAxis flip=reverse crop=slice Softmax=SoftmaxOutput sum_axis=sum max_axis=max
    min_axis=min broadcast_axes=broadcast_axis choose_element_0index=pick ctc_loss=CTCLoss
    _contrib_CTCLoss=CTCLoss _contrib_ctc_loss=CTCLoss Convolution_v1=Convolution
    Pooling_v1=Pooling BatchNorm_v1=BatchNorm CuDNNBatchNorm=BatchNorm shuffle=_shuffle
    _random_shuffle=_shuffle _random_multinomial=_sample_multinomial uniform=_random_uniform
    normal=_random_normal _contrib_box_non_maximum_suppression=_contrib_box_nms
    _contrib_SparseEmbedding=Embedding zeros=_zeros ones=_ones full=_full eye=_eye arange=_arange
    linspace=_linspace split_v2=_split_v2 ravel_multi_index=_ravel_multi_index
    unravel_index=_unravel_index
""")
_IN_ND = _pairs("""
    _copy=identity _copyto=identity _CrossDeviceCopy=identity _rnn_param_concat=concat
    _contrib_SyncBatchNorm=BatchNorm _zeros_without_dtype=zeros
""")
LEGACY: dict[str, Callable[..., Any]] = {
    "amp_cast": nd.amp_cast,
    "amp_multicast": nd.amp_multicast,
    "Crop": nd.Crop,
    "Custom": custom._custom,
    "GroupNorm": nd.GroupNorm,
    "LRN": nd.LRN,
    "LinearRegressionOutput": nd.LinearRegressionOutput,
    "LogisticRegressionOutput": nd.LogisticRegressionOutput,
    "MAERegressionOutput": nd.MAERegressionOutput,
}


class Operator(NamedTuple):
    name: str
    """Its name in files."""
    function: Callable[..., Any]
    parameters: tuple[str, ...]
    """All the named parameters of `function`, in order."""
    inputs: tuple[str, ...]
    """Those that are arrays. Some are taken only with certain options."""
    is_variadic: bool

    @property
    def declaration(self) -> Any:
        """Its declaration in `ops`, or None if it is a Python function."""
        return getattr(self.function, "_operator", None)


@cache
def find_operator(name: str) -> Operator:
    """The operator that a file, of any version of MXNet, calls `name`."""
    name = _current_name(name)
    function = _function_of(name)
    if function is None:
        raise ArgumentError(f"Plait has no operator {name[:100]!r}")
    declaration = getattr(function, "_operator", None)
    own = inspect.signature(declaration.rule if declaration else function).parameters.values()
    named = [each for each in own if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return Operator(
        name,
        function,
        tuple(each.name for each in named if each.name not in ("out", "name")),
        tuple(each.name for each in named if _is_input(each)),
        any(each.kind == each.VAR_POSITIONAL for each in own),
    )


def _current_name(name: str) -> str:
    if name.startswith("_") and name[1:2].isupper():  # such as `_Plus` and `_RDivScalar`
        for stem in (*BINARY, *(f"r{each}" for each in REFLECTED)):
            for suffix in ("", "_scalar"):
                if name.lower().replace("_", "") == (stem + suffix).replace("_", ""):
                    return _current_name(f"_{stem}{suffix}")
    if name.startswith(("linalg_", "random_", "sample_")):
        name = f"_{name}"
    return _RENAMED.get(name, name)


def _function_of(name: str) -> Any:
    stem = name[1:].removesuffix("_scalar")
    reflected = stem.startswith("r") and stem[1:] in REFLECTED and name.endswith("_scalar")
    if name.startswith("_") and (reflected or stem in BINARY):
        function = vars(nd)[BINARY[stem[reflected:]]]
        return _legacy.with_scalar(function, reflected) if name.endswith("_scalar") else function
    if name in LEGACY:
        return LEGACY[name]
    plain = _IN_ND.get(name, name.removeprefix("_"))
    family, _, member = plain.partition("_")
    function = vars(nd).get(plain)
    if function is None and family in ("contrib", "image", "linalg", "random"):
        function = vars(vars(nd)[family]).get(member)
    # A file must never reach a function that is no operator, such as `nd.save`.
    is_operator = hasattr(function, "_operator") or name == "_contrib_boolean_mask"
    return function if is_operator and plain not in ("empty", "concatenate") else None


def _is_input(parameter: inspect.Parameter) -> bool:
    kind = parameter.annotation
    if kind == Operand:
        return parameter.name in ("lhs", "rhs", "base", "exp", "x", "y")
    return kind in (Spec, Spec | None, Target, nd.NDArray) and parameter.name != "out"


def read_options(operator: Operator, attributes: dict[str, str]) -> Options:
    texts = {key: text for key, text in attributes.items() if not is_annotation(key)}
    if operator.name == "Custom":
        return texts
    options = {key: parse(text) for key, text in texts.items() if key not in ("ctx", "num_args")}
    _translate(operator.name, options)
    unknown = options.keys() - set(operator.parameters).difference(operator.inputs)
    if unknown and not getattr(operator.declaration, "ignores_unknown_keywords", False):
        known = ", ".join(each for each in operator.parameters if each not in operator.inputs)
        raise ArgumentTypeError(f"{operator.name} has no attribute {min(unknown)!r}, only: {known}")
    return {key: value for key, value in options.items() if key not in unknown}


def _translate(name: str, options: Options) -> None:
    """Changes the options whose spelling in files is not that of `nd`."""
    if name == "_full" and "value" in options:
        options["val"] = options.pop("value")
    elif name == "_split_v2" and "indices_or_sections" not in options:
        starts = options.pop("indices", ())  # of every part, so the first is 0
        if not isinstance(starts, tuple) or starts[:1] not in ((), (0,)):
            raise ArgumentError(f"indices must be a tuple that starts with 0, not {starts!r}")
        options["indices_or_sections"] = options.pop("sections", 0) or starts[1:]
        options.setdefault("axis", 1)
    elif name == "_contrib_SyncBatchNorm":
        options.pop("key", None)
        options.pop("ndev", None)
    elif name == "Reshape" and options.get("shape"):
        options.pop("target_shape", None)  # old files list every default
    elif name == "Deconvolution" and not any(sizes(options.get("target_shape"))):
        options.pop("target_shape", None)
    elif name == "_arange" and options.pop("infer_range", False):
        raise ArgumentError("infer_range is not supported. Give stop, or use contrib.arange_like")
    if options.get("dtype") == -1:
        del options["dtype"]


def input_names(operator: Operator, options: Options) -> tuple[str, ...] | None:
    """The inputs that it takes with these options, or None if it takes any number."""

    def is_set(key: str, default: bool = False) -> bool:
        return flag(key, options.get(key, default))

    if operator.name == "Custom":
        prop = custom._describe(**options)
        return (*prop.list_arguments(), *prop.list_auxiliary_states())
    if operator.name == "UpSampling" and options.get("sample_type") == "bilinear":
        return ("data", "weight")
    if operator.is_variadic:
        return None
    conditions: dict[str, Callable[[], bool]] = {
        "bias": lambda: not is_set("no_bias", operator.name == "Deconvolution"),
        "gamma": lambda: operator.name != "LeakyReLU" or options.get("act_type") == "prelu",
        "state_cell": lambda: options.get("mode") == "lstm",
        "like": lambda: options.get("mode") == "like",
        "length": lambda: is_set("use_length"),
        "sequence_length": lambda: is_set("use_sequence_length"),
        "data_lengths": lambda: is_set("use_data_lengths"),
        "label_lengths": lambda: is_set("use_label_lengths"),
    }
    return tuple(name for name in operator.inputs if name not in conditions or conditions[name]())


def state_count(operator: Operator, options: Options) -> int:
    """How many of its last inputs are auxiliary states, which it updates itself."""
    if operator.name == "Custom":
        return len(custom._describe(**options).list_auxiliary_states())
    return 2 if "moving_var" in operator.inputs else 0


def output_names(operator: Operator, options: Options) -> tuple[str, ...]:
    name = operator.name
    if name == "Custom":
        return tuple(custom._describe(**options).list_outputs())
    if name == "_contrib_MultiBoxTarget":
        return ("loc_target", "loc_mask", "cls_target")
    if flag("output_mean_var", options.get("output_mean_var", False)):
        return ("output", "mean", "var" if "BatchNorm" in name else "std")
    if flag("state_outputs", options.get("state_outputs", False)):
        return ("output", "state_output", "statecell_output")[: 2 + (options.get("mode") == "lstm")]
    if name in ("SliceChannel", "amp_multicast"):
        count = integer("num_outputs", options.get("num_outputs"), 1)
    elif name == "_split_v2":
        parts = options["indices_or_sections"]
        count = len(parts) + 1 if isinstance(parts, tuple) else integer("sections", parts, 1)
    elif name in _WITH_TWO_OUTPUTS or options.get("ret_typ") == "both" or options.get("get_prob"):
        count = 2
    elif name in ("CTCLoss", "topk", "_contrib_box_nms"):
        count = 1  # MXNet numbers it, since it has a hidden second one
    else:
        return ("output",)
    if count > MOST_OUTPUTS:
        raise ArgumentError(f"a node has at most {MOST_OUTPUTS} outputs, not {count}")
    return tuple(f"output{at}" for at in range(count))
