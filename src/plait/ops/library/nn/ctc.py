"""Connectionist temporal classification: the loss of a label whose alignment is not known."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, NUMERIC, int32, int64
from plait.ops.core.plans import Composition, Plan
from plait.ops.core.samples import Call, Data, call
from plait.ops.core.specs import Output, Shape, Spec
from plait.ops.library.nn.layer_checks import check_shape, float_dtype

# It stands for log(0). A true infinity would make NaN of the gradients.
NEVER = -1e30


def _below(limit: int, shape: Shape) -> Data:
    return Data(shape, int32, True, lambda values: values % limit)


@declare(lambda: [call(_below(4, (2, 3)), "label", 3)], spellings="", takes_out=False)
def ctc_checked(data: Spec, what: str, highest: int) -> Plan:
    """A copy in int64, which fails unless each element is from 0 to `highest`."""

    def reference(xp: ModuleType, data: Any) -> Any:
        wrong = data[~((data >= 0) & (data <= highest))]
        if wrong.size:
            raise ArgumentError(f"CTCLoss: {what} must be from 0 to {highest}, but has {wrong[0]}")
        return data.astype(int64)

    return Plan([data], [Output(data.shape, int64)], reference, reference_needs_host=True)


def _log_sum_exp(F: Any, terms: Any, axis: int) -> Any:
    largest = F.stop_gradient(F.max(terms, axis, keepdims=True))
    return F.log(F.sum(F.exp(terms - largest), axis)) + F.squeeze(largest, axis)


def _losses(F: Any, data: Any, label: Any, durations: Any, lengths: Any, blank: int) -> Any:
    """The forward algorithm. Its states are the label's classes, with a blank around each."""
    (steps, batch, classes), ctx, dtype = data.shape, data.context, data._dtype
    count = 2 * label.shape[1] + 1
    states = F.full((batch, count), blank, ctx, int64)
    states[:, 1::2] = label
    may_skip = (states != blank) * (states != F.concat(states[:, :2], states, dim=1)[:, :count])
    logs = F.view(F.log_softmax(data), (steps, batch * classes))
    emitted = F.take(logs, states + classes * F.arange(batch, ctx=ctx, dtype=int64)[:, None], 1)
    emitted = F.where(emitted < NEVER, NEVER, emitted)

    positions = F.arange(count, ctx=ctx, dtype=int64)
    margin = F.full((batch, 2), NEVER, ctx, dtype)
    paths = F.where(positions == 0, F.zeros((batch, count), ctx, dtype), NEVER)
    for time in range(steps):
        padded = F.concat(margin, paths, dim=1)
        sources = F.stack(paths, padded[:, 1:-1], F.where(may_skip, padded[:, :-2], NEVER))
        extended = _log_sum_exp(F, sources, 0) + emitted[time]
        paths = extended if durations is None else F.where(durations > time, extended, paths)
    is_final = (positions <= 2 * lengths) * (positions >= 2 * lengths - 1)
    total = _log_sum_exp(F, F.where(is_final, paths, NEVER), 1)
    return F.where(total < NEVER / 2, 0, -total)


def _samples() -> Iterator[Call]:
    label = _below(3, (3, 2))
    yield from (call(Data((4, 3, 3), dtype, True), label) for dtype in FLOATS)
    data = Data((3, 3, 4), tame=True)
    yield call(data, label, blank_label="last")
    yield call(data, label, _below(4, (3,)), _below(3, (3,)), True, True, "last")


@declare(
    _samples,
    name="CTCLoss",
    spellings="CTCLoss ctc_loss contrib.CTCLoss contrib.ctc_loss",
    epsilons=32,
    cancels=True,
)
def ctc_loss(
    data: Spec,
    label: Spec,
    data_lengths: Spec | None = None,
    label_lengths: Spec | None = None,
    use_data_lengths: Any = False,
    use_label_lengths: Any = False,
    blank_label: Any = "first",
) -> Composition:
    """Minus the log probability of each row of `label`, under scores of (time, batch, classes).

    The softmax is taken here. The blank is the "first" class, and labels are padded with 0, or it
    is the "last", and they are padded with -1. With `label_lengths` the padding can be anything.
    A label that is too long to be aligned has a loss of 0, and no gradient.
    """
    dtype = float_dtype(data)
    if data.ndim != 3 or label.ndim != 2 or data.shape[1] != label.shape[0]:
        raise ArgumentError(
            "data must be (time, batch, classes) and label (batch, length), "
            f"but they have shapes {data.shape} and {label.shape}"
        )
    if 0 in data.shape:
        raise ArgumentError(f"data of shape {data.shape} is empty")
    attributes.check_dtype("label", label.dtype, NUMERIC)
    is_first = attributes.choice("blank_label", blank_label, ("first", "last")) == "first"
    uses_durations = attributes.flag("use_data_lengths", use_data_lengths)
    uses_lengths = attributes.flag("use_label_lengths", use_label_lengths)
    if uses_lengths and not uses_durations and label_lengths is None:
        data_lengths, label_lengths = None, data_lengths  # MXNet takes the arrays in order
    for name, lengths, is_used in [
        ("data_lengths", data_lengths, uses_durations),
        ("label_lengths", label_lengths, uses_lengths),
    ]:
        if is_used != (lengths is not None):
            raise ArgumentError(f"give {name} and use_{name}=True, or neither")
        if lengths is not None:
            attributes.check_dtype(name, attributes.array(name, lengths).dtype, NUMERIC)
            check_shape(name, lengths, data.shape[1:2], data)

    def compute(F: Any, data: Any, label: Any, durations: Any, lengths: Any) -> Any:
        (steps, _, classes), longest = data.shape, label.shape[1]
        label = F.cast(label, int64)
        if lengths is None:
            paddings = F.cumsum(label == (0 if is_first else -1), 1)
            lengths = F.sum(paddings == 0, 1)
        else:
            lengths = F.ctc_checked(lengths, "label_lengths", longest)
        if durations is not None:
            durations = F.ctc_checked(durations, "data_lengths", steps)[:, None]
        is_inside = F.arange(longest, ctx=data.context, dtype=int64) < lengths[:, None]
        label = F.ctc_checked(label * is_inside, "label", classes - 1)
        return _losses(F, data, label, durations, lengths[:, None], 0 if is_first else classes - 1)

    inputs = [data, label, data_lengths, label_lengths]
    return Composition(inputs, [Output(data.shape[1:2], dtype)], compute, widens=True)
