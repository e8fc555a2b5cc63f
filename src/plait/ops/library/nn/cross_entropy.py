"""Softmax fused with the cross-entropy loss. The gradient is the softmax minus the labels."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, NUMERIC, compute_dtype, float64, int64
from plait.ops.core.gradients import RESULT, Gradient, as_dtype
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Output, Spec, merge_around_axis
from plait.ops.core.steps import Steps
from plait.ops.library.indexing.points import Points
from plait.ops.library.nn.softmax import EPSILONS, Softmax, logits_sample


def _one_hot(F: Any, classes: Any, rows: Softmax, dtype: object) -> Any:
    """One-hot rows of shape `rows.shape`, from int64 `classes`. A bad class gives zeros."""
    outer, count, inner = rows.shape
    every = F.view(F.arange(count, ctx=classes.context, dtype=int64), (count, 1))
    return F.cast(F.view(classes, (outer, 1, inner)) == every, dtype)


def _loss_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        for batch, classes in (0, 3), (6, 5), (40, 67):
            yield call(logits_sample((batch, classes), dtype), Indices((batch,), classes, dtype))
        # A row's loss is the logarithm of a sum that is rounded near 1, so its error is about an
        # epsilon however small it is. Close scores keep a lone row's loss near log(2).
        yield call(Data((1, 2), dtype, tame=True), Indices((1,), 2, dtype))
    yield from (call(logits_sample((6, 5)), Indices((6,), 5, dtype)) for dtype in NUMERIC)


@declare(_loss_samples, epsilons=EPSILONS, cancels=True, ignores_unknown_keywords=True)
def softmax_cross_entropy(data: Spec, label: Spec) -> Plan:
    """The sum over a batch of `-log_softmax(data)[i, label[i]]`, with shape (1,)."""
    attributes.check_dtype("data", data.dtype, FLOATS)
    attributes.check_dtype("label", label.dtype, NUMERIC)
    if data.ndim != 2 or label.shape != data.shape[:1]:
        raise ArgumentError(
            "data must have shape (batch, classes) and label shape (batch,), "
            f"but they have {data.shape} and {label.shape}"
        )
    batch, classes = data.shape
    rows = Softmax("log_softmax", (batch, classes, 1))
    working = compute_dtype(data.dtype)

    def reference(xp: ModuleType, data: Any, label: Any) -> Any:
        row_index = Points((classes,), axes=(0,), labels=(1,), index_shape=(batch,), position=0)
        positions = xp.arange(batch), row_index.flat_positions(xp, [label])
        logs = rows.values(xp, data.astype(float64)) if data.size else data
        return (0 - logs[positions].sum(keepdims=True)).astype(data.dtype)

    def kernel(steps: Steps, data: Spec, label: Spec, out: Spec) -> None:
        offsets = steps.scratch((batch,), int64)
        picked, total = steps.scratch((batch,), working), steps.scratch((1, 1, 1), working)
        steps.index_offsets(label, 1, classes, working.itemsize, offsets, add=False)
        for tile in steps.tiles((batch,), steps.tile_size(data.size) // max(classes, 1)):
            logs = steps.scratch((tile.size, classes, 1), working)
            scores = steps.contiguous(tile.of(data), working).reshape(*logs.shape)
            steps.softmax(rows.function, (scores,), None, rows.scale, logs)
            steps.gather(logs.view(tile.shape, logs.strides[:1]), tile.of(offsets), tile.of(picked))
        steps.sum(picked.reshape(1, batch, 1), total)
        steps.elementwise("subtract", (steps.constant(0, working), total), total)
        steps.copy(total, out)

    def gradient(F: Any, head: Any, data: Any, label: Any) -> Any:
        targets = _one_hot(F, F.cast(label, int64) % classes, rows, data.dtype)
        return (F.softmax(data) - F.view(targets, data.shape)) * head

    return Plan(
        [data, label],
        [Output((1,), data.dtype)],
        reference,
        kernel,
        reference_needs_host=True,
        gradients=[Gradient(data, gradient, data, label)],
    )


def _output_softmax(data: Spec, label: Spec, multi_output: bool, preserve_shape: bool) -> Softmax:
    if data.ndim < 1 + multi_output:
        raise ArgumentError(f"data of shape {data.shape} has no axis of classes")
    if multi_output or preserve_shape:
        shape = merge_around_axis(data.shape, 1 if multi_output else data.ndim - 1)
    else:
        shape = data.shape[0], math.prod(data.shape[1:]), 1
    if label.shape != data.shape and label.size != shape[0] * shape[2]:
        raise ArgumentError(
            f"label must hold {shape[0] * shape[2]} classes, or probabilities of shape "
            f"{data.shape}, but has shape {label.shape}. The classes are along axis 1 with "
            "multi_output, along the last axis with preserve_shape, and else along all but axis 0"
        )
    return Softmax("softmax", shape)


def _output_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        data = logits_sample((4, 3, 5), dtype)
        yield call(data, Indices((4,), 15), normalization="batch")
        yield call(data, Indices((4, 5), 3), multi_output=True, normalization="valid")
        yield call(data, Indices((4, 3), 5), preserve_shape=True, smooth_alpha=0.1)
        yield call(data, data)


@declare(
    _output_samples,
    name="SoftmaxOutput",
    spellings="SoftmaxOutput Softmax",
    epsilons=EPSILONS,
    true_gradient=False,
)
def softmax_output(
    data: Spec,
    label: Spec,
    grad_scale: float = 1,
    ignore_label: float = -1,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: str = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0,
) -> Plan:
    """A softmax whose gradient is that of its cross-entropy with `label`, times `grad_scale`.

    The classes are along axis 1 with `multi_output`, along the last axis with `preserve_shape`, and
    otherwise along all but axis 0. The head gradient is ignored unless `out_grad` is set.

    `label` holds probabilities if it has the shape of `data`, and otherwise classes. Only then do
    the other options apply. `use_ignore` gives no gradient where the class is `ignore_label`.
    `normalization` divides by nothing ('null'), by the number of rows ('batch'), or by the number
    of labels that are not `ignore_label` ('valid'). With `multi_output`, the first two also divide
    by the number of positions. Without it, `smooth_alpha` of each label goes to the other classes.
    """
    attributes.check_dtype("label", label.dtype, NUMERIC)
    multi_output = attributes.flag("multi_output", multi_output)
    rows = _output_softmax(
        data, label, multi_output, attributes.flag("preserve_shape", preserve_shape)
    )
    outer, classes, inner = rows.shape
    scale = attributes.real("grad_scale", grad_scale)
    ignored = attributes.real("ignore_label", ignore_label)
    if not abs(ignored) < 2**63:
        raise ArgumentError(f"ignore_label must be a class, not {ignored}")
    smoothing = attributes.real("smooth_alpha", smooth_alpha)
    if not 0 <= smoothing <= 1:
        raise ArgumentError(f"smooth_alpha must be from 0 to 1, not {smoothing}")
    use_ignore = attributes.flag("use_ignore", use_ignore)
    out_grad = attributes.flag("out_grad", out_grad)
    attributes.choice("normalization", normalization, ("null", "batch", "valid"))
    working = compute_dtype(data.dtype)

    def from_classes(F: Any, result: Any, label: Any) -> Any:
        label = F.view(F.cast(label, int64), (outer, 1, inner))
        targets = _one_hot(F, label, rows, working)
        if smoothing and not multi_output:
            targets = targets * (1 - smoothing) + (1 - targets) * (smoothing / max(classes - 1, 1))
        error = F.view(result, rows.shape) - targets
        is_valid = label != int(ignored)
        if use_ignore:
            error = error * F.cast(is_valid, working)
        if normalization == "valid":
            count = F.sum(is_valid)
            return error * (scale / F.cast(count + (count == 0), working))
        return error * (scale / max(inner * (outer if normalization == "batch" else 1), 1))

    def gradient(F: Any, head: Any, result: Any, label: Any) -> Any:
        result = as_dtype(F, result, working)
        if label.shape == result.shape:
            error = (result - F.cast(label, working)) * scale
        else:
            error = F.view(from_classes(F, result, label), result.shape)
        return error * F.cast(head, working) if out_grad else error

    plan = rows.forward(data)
    assert plan.kernel
    reference, kernel = plan.reference, plan.kernel
    # The label is an input, so that its device is checked at the call.
    return plan._replace(
        inputs=[data, label],
        reference=lambda xp, data, label: reference(xp, data),
        kernel=lambda steps, data, label, out: kernel(steps, data, out),
        gradients=[Gradient(data, gradient, RESULT, label)],
    )
