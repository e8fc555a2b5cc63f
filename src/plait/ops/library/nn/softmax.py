"""Softmax and its logarithm. Their gradients are computed from the result."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from plait.engine._errors import ArgumentError
from plait.ops.core import attributes
from plait.ops.core.declaration import declare
from plait.ops.core.dtypes import FLOATS, INTEGERS, DType, float32, float64, int32, int64
from plait.ops.core.gradients import RESULT, Gradient
from plait.ops.core.plans import Plan
from plait.ops.core.samples import Call, Data, Indices, call
from plait.ops.core.specs import Output, Shape, Spec, merge_around_axis, remove_at
from plait.ops.core.steps import SOFTMAXES, Steps

EPSILONS = 16  # the difference of two logits is rounded, and `exp` magnifies that


class Softmax(NamedTuple):
    """Builds the plans of `function(data * scale)`, taken along the middle axis of `shape`."""

    function: str
    shape: tuple[int, int, int]
    scale: float = 1

    def forward(self, data: Spec, length: Spec | None = None, dtype: object = None) -> Plan:
        attributes.check_dtype("data", data.dtype, FLOATS)
        lengths = [length] if length else []

        def gradient(F: Any, head: Any, result: Any, length: Any = None) -> Any:
            return F.softmax_backward(head, result, length, *self)

        plan = self._plan([data], lengths, attributes.dtype_of(dtype, data.dtype, FLOATS))
        return plan._replace(gradients=[Gradient(data, gradient, RESULT, *lengths)])

    def backward(self, head: Spec, result: Spec, length: Spec | None) -> Plan:
        lengths = [length] if length else []

        def head_gradient(F: Any, outer: Any, result: Any, length: Any = None) -> Any:
            if self.function == "softmax":  # whose Jacobian is symmetric
                return F.softmax_backward(outer, result, length, *self)
            outer, result = F.view(outer, self.shape), F.view(result, self.shape)
            return (outer - _row_sums(F, outer * F.exp(result))) * self.scale

        def result_gradient(F: Any, *arrays: Any) -> Any:
            outer, head, result = (F.view(each, self.shape) for each in arrays)
            if self.function == "softmax":
                centred = head - _row_sums(F, head * result)
                return (outer * centred - head * _row_sums(F, outer * result)) * self.scale
            return outer * F.exp(result) * _row_sums(F, head) * -self.scale

        gradients = [
            Gradient(head, head_gradient, result, *lengths),
            Gradient(result, result_gradient, head, result),
        ]
        return self._plan([head, result], lengths, result.dtype)._replace(gradients=gradients)

    def _plan(self, inputs: list[Spec], lengths: list[Spec], dtype: DType) -> Plan:
        count, shape = len(inputs), inputs[0].shape
        working = max(inputs[0].dtype, dtype, key=FLOATS.index)
        is_forward = count == 1
        function = self.function if is_forward else f"{self.function}_backward"
        formula = self.values if is_forward else self._gradients

        def reference(xp: ModuleType, *operands: Any) -> Any:
            if 0 in shape:
                return xp.zeros(shape, dtype=dtype)
            arrays = [each.astype(float64).reshape(self.shape) for each in operands[:count]]
            if not lengths:
                return formula(xp, *arrays).astype(dtype).reshape(shape)
            outer, size, inner = self.shape
            in_length = xp.arange(size).reshape(size, 1) < operands[-1].reshape(outer, 1, inner)
            masked_value = -math.inf * self.scale if is_forward else 0
            found = formula(xp, *(xp.where(in_length, each, masked_value) for each in arrays))
            return xp.where(in_length, found, 0).astype(dtype).reshape(shape)

        def kernel(steps: Steps, *operands: Spec) -> None:
            out = operands[-1].reshape(*self.shape)
            arrays = (steps.contiguous(each, working) for each in operands[:count])
            limits = steps.contiguous(operands[count], int64) if lengths else None
            with steps.staged(out, working) as result:
                rows = tuple(each.reshape(*self.shape) for each in arrays)
                steps.softmax(function, rows, limits, self.scale, result)

        return Plan([*inputs, *lengths], [Output(shape, dtype)], reference, kernel)

    def values(self, xp: ModuleType, data: Any) -> Any:
        signed = data if self.scale > 0 else -data
        shifted = (signed - signed.max(axis=1, keepdims=True)) * abs(self.scale)
        terms = xp.exp(shifted)
        total = terms.sum(axis=1, keepdims=True)
        return terms / total if self.function == "softmax" else shifted - xp.log(total)

    def _gradients(self, xp: ModuleType, head: Any, result: Any) -> Any:
        if self.function == "softmax":
            return result * (head - (head * result).sum(axis=1, keepdims=True)) * self.scale
        return (head - xp.exp(result) * head.sum(axis=1, keepdims=True)) * self.scale


def _row_sums(F: Any, rows: Any) -> Any:
    return F.sum(rows, axis=1, keepdims=True)


def _read_softmax(
    function: str, data: Spec, axis: object, temperature: object, sign: int = 1
) -> Softmax:
    divisor = 1 if attributes.is_none(temperature) else attributes.real("temperature", temperature)
    if not 1e-300 < abs(divisor) < 1e300:
        raise ArgumentError(f"temperature must be finite and not 0, but is {divisor}")
    shape = data.shape or (1,)
    return Softmax(
        function, merge_around_axis(shape, attributes.axis_of(shape, axis)), sign / divisor
    )


def _is_set(name: str, value: object) -> bool:
    return not attributes.is_none(value) and attributes.flag(name, value)


def _check_no_length(use_length: object) -> None:
    if _is_set("use_length", use_length):
        raise ArgumentError("use_length must be False, since only softmax takes a length")


def logits_sample(shape: Shape, dtype: DType = float32) -> Data:
    """A sample whose values span about 9, which keeps the error within EPSILONS."""
    return Data(shape, dtype, tame=True, prepare=lambda values: 100 * values - 5)


def _samples() -> Iterator[Call]:
    for dtype in FLOATS:
        for shape in (), (0,), (1,), (3, 0, 2), (35, 7), (5, 67):
            yield call(logits_sample(shape, dtype))
        yield from (call(logits_sample((2, 3, 5), dtype), axis=axis) for axis in (0, 1))
        yield from (call(logits_sample((3, 4), dtype), dtype=other.name) for other in FLOATS)
        yield call(logits_sample((2, 5, 3), dtype), axis=-2, temperature=2.5)
    yield call(logits_sample((4, 6)), temperature=-2)
    yield from (call(logits_sample((3, 131, 203)), axis=axis) for axis in range(3))


def _softmax_samples() -> Iterator[Call]:
    yield from _samples()
    for dtype in FLOATS:
        yield call(logits_sample((9, 5), dtype), Indices((9,), 8, int32), use_length=True)
        yield call(
            logits_sample((3, 6, 4), dtype), Indices((3, 4), 8, int64), axis=1, use_length=True
        )


@declare(_softmax_samples, methods="softmax", epsilons=EPSILONS)
def softmax(
    data: Spec,
    length: Spec | None = None,
    axis: int = -1,
    temperature: float | None = None,
    dtype: object = None,
    use_length: bool | None = False,
) -> Plan:
    """`exp(data / temperature)`, divided by its sum along `axis`.

    With `use_length`, the integers in `length` say how much of each row counts, and the rest of it
    gives zeros. `length` has the shape of `data` without `axis`.
    """
    rows = _read_softmax("softmax", data, axis, temperature)
    if not isinstance(length, Spec | None):
        raise attributes.wrong_type("length", "an array (for an axis, write axis=)", length)
    if _is_set("use_length", use_length) != (length is not None):
        raise ArgumentError("length and use_length=True must be given together")
    if length is not None:
        attributes.check_dtype("length", length.dtype, INTEGERS)
        along = attributes.axis_of(data.shape or (1,), axis)
        expected = remove_at(data.shape, along)
        if (length.shape or (1,)) != (expected or (1,)):
            raise ArgumentError(
                f"length must have shape {expected}, that of data without axis {along}, "
                f"but has shape {length.shape}"
            )
    return rows.forward(data, length, dtype)


@declare(_samples, methods="softmin", epsilons=EPSILONS)
def softmin(
    data: Spec,
    axis: int = -1,
    temperature: float | None = None,
    dtype: object = None,
    use_length: bool | None = False,
) -> Plan:
    """The softmax of `-data`."""
    _check_no_length(use_length)
    return _read_softmax("softmax", data, axis, temperature, sign=-1).forward(data, dtype=dtype)


@declare(_samples, methods="log_softmax", epsilons=EPSILONS, cancels=True)
def log_softmax(
    data: Spec,
    axis: int = -1,
    temperature: float | None = None,
    dtype: object = None,
    use_length: bool | None = False,
) -> Plan:
    """The logarithm of the softmax, which stays finite where the softmax rounds to 0."""
    _check_no_length(use_length)
    return _read_softmax("log_softmax", data, axis, temperature).forward(data, dtype=dtype)


def _activation_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        for mode in "instance", "channel":
            yield from (
                call(logits_sample(shape, dtype), mode=mode) for shape in ((4, 5), (2, 3, 4, 2))
            )


@declare(_activation_samples, name="SoftmaxActivation", epsilons=EPSILONS)
def softmax_activation(data: Spec, mode: str = "instance") -> Plan:
    """The softmax along the last axis, or with `mode='channel'`, along axis 1."""
    is_channel = attributes.choice("mode", mode, ("instance", "channel")) == "channel"
    return _read_softmax("softmax", data, 1 if is_channel else -1, None).forward(data)


def _backward_samples() -> Iterator[Call]:
    for dtype in FLOATS:
        for shape in (35, 7, 1), (3, 67, 1), (2, 3, 5), (2, 0, 3):
            head, result = logits_sample(shape, dtype), Data(shape, dtype, tame=True)
            yield from (call(head, result, None, function, shape, -0.5) for function in SOFTMAXES)


@declare(_backward_samples, spellings="", epsilons=EPSILONS, cancels=True)
def softmax_backward(
    head: Spec,
    result: Spec,
    length: Spec | None,
    function: str,
    shape: tuple[int, int, int],
    scale: float,
) -> Plan:
    """The gradient of a softmax or log-softmax. The last three arguments are its `Softmax`."""
    return Softmax(function, shape, scale).backward(head, result, length)
