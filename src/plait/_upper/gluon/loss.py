"""Losses. Each gives one value for each sample along `batch_axis`, unless it says otherwise.

`weight` scales every value, and `sample_weight` is broadcast against the values before their mean.
"""

import math
from numbers import Real
from typing import Any

from plait import np
from plait._upper.gluon.block import HybridBlock
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ops.core.attributes import choice

__all__ = [
    "CTCLoss",
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SDMLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]

_TINY = 1e-12


# Other packages' losses import these two functions by their names in MXNet.
def _apply_weighting(F: Any, loss: Any, weight: Any = None, sample_weight: Any = None) -> Any:
    if sample_weight is not None:
        loss = F.broadcast_mul(loss, sample_weight)
    if weight is not None and not isinstance(weight, Real):
        raise ArgumentTypeError(f"A loss's weight is a number, not {type(weight).__name__}")
    return loss if weight is None else loss * weight


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    return F.reshape_like(x, y)


def _softplus(F: Any, x: Any) -> Any:
    return F.Activation(x, act_type="softrelu")


class Loss(HybridBlock):
    """The base of losses."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def _settings(self) -> str:
        return f"batch_axis={self._batch_axis}, w={self._weight}"

    def _sample_means(self, F: Any, values: Any, sample_weight: Any) -> Any:
        weighted = _apply_weighting(F, values, self._weight, sample_weight)
        return F.mean(weighted, axis=self._batch_axis, exclude=True)


class _Promoting(Loss):
    """Arrays of `np` promote, so with them its labels and weights may be bool or integers."""

    def forward(self, x: Any, *args: Any) -> Any:
        def promoted(other: Any) -> Any:
            is_exact = isinstance(other, np.ndarray) and other.dtype.kind != "f"
            return other.astype(x.dtype) if is_exact else other

        return super().forward(x, *map(promoted, args))


class _Elementwise(_Promoting):
    """Compares each prediction with one label."""

    def _compare(self, F: Any, pred: Any, label: Any) -> Any:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        values = self._compare(F, pred, F.reshape_like(label, pred))
        return self._sample_means(F, values, sample_weight)


class L2Loss(_Elementwise):
    """Half the squared difference."""

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _compare(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(label - pred) * 0.5


class L1Loss(_Elementwise):
    """The absolute difference."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _compare(self, F: Any, pred: Any, label: Any) -> Any:
        return F.abs(label - pred)


class HuberLoss(_Elementwise):
    """Quadratic in the difference up to `rho`, and linear beyond it."""

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def _compare(self, F: Any, pred: Any, label: Any) -> Any:
        error, rho = F.abs(label - pred), self._rho
        return F.where(error > rho, error - rho / 2, F.square(error) * (0.5 / rho))


class HingeLoss(_Elementwise):
    """`max(0, margin - pred * label)`, for labels of 1 and -1."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _compare(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * label)


class SquaredHingeLoss(HingeLoss):
    """The square of `HingeLoss`."""

    def _compare(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(super()._compare(F, pred, label))


class LogisticLoss(_Elementwise):
    """`log(1 + exp(-pred * label))`. Labels are "signed", 1 and -1, or "binary", 1 and 0."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **kwargs: Any,
    ) -> None:
        choice("label_format", label_format, ("signed", "binary"))
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = label_format

    def _compare(self, F: Any, pred: Any, label: Any) -> Any:
        positive = (label + 1) / 2 if self._label_format == "signed" else label
        return positive * _softplus(F, -pred) + (1 - positive) * _softplus(F, pred)


class SigmoidBinaryCrossEntropyLoss(_Promoting):
    """Cross-entropy of logits, or of probabilities with `from_sigmoid`, for labels from 0 to 1.

    `pos_weight` scales the term of the positive class.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None
    ) -> Any:
        label = F.reshape_like(label, pred)
        if self._from_sigmoid:
            if_one, if_zero = -F.log(pred + _TINY), -F.log(1 - pred + _TINY)
        else:
            if_one, if_zero = _softplus(F, -pred), _softplus(F, pred)
        if pos_weight is not None:
            if_one = F.broadcast_mul(if_one, pos_weight)
        return self._sample_means(F, label * if_one + (1 - label) * if_zero, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """Cross-entropy of the softmax along `axis`. With `from_logits`, `pred` is its logarithm.

    Labels are class indices, or distributions if `sparse_label` is False.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = F.pick(logs, label, axis=self._axis, keepdims=True)
        else:
            likelihood = F.sum(logs * F.reshape_like(label, logs), axis=self._axis, keepdims=True)
        return self._sample_means(F, -likelihood, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss


class KLDivLoss(Loss):
    """The Kullback-Leibler divergence, as a sum. With `from_logits`, `pred` holds logarithms."""

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = label * (F.log(label + _TINY) - logs)
        weighted = _apply_weighting(F, terms, self._weight, sample_weight)
        return F.sum(weighted, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification. The last class is the blank, and -1 pads labels."""

    def __init__(
        self,
        layout: str = "NTC",
        label_layout: str = "NT",
        weight: float | None = None,
        **kwargs: Any,
    ) -> None:
        choice("layout", layout, ("NTC", "TNC"))
        choice("label_layout", label_layout, ("NT", "TN"))
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout, self._label_layout = layout, label_layout

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        values = F.CTCLoss(
            pred if self._layout == "TNC" else F.swapaxes(pred, dim1=0, dim2=1),
            label if self._label_layout == "NT" else F.swapaxes(label, dim1=0, dim2=1),
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, values, self._weight, sample_weight)


class TripletLoss(Loss):
    """How far `positive` is from being nearer than `negative` by `margin`, in squared distance."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, pred: Any, positive: Any, negative: Any, sample_weight: Any = None
    ) -> Any:
        near, far = (F.square(F.reshape_like(other, pred) - pred) for other in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True) + self._margin
        return _apply_weighting(F, F.relu(excess), self._weight, sample_weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, as one mean over the whole batch.

    `pred` is the rate, or with `from_logits` its logarithm. `compute_full` adds Stirling's
    approximation of `log(target!)`.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8
    ) -> Any:
        target = F.reshape_like(target, pred)
        rate, logs = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        values = rate - target * logs
        if self._compute_full:
            n = F.maximum(target, 1)
            values = values + (target > 1) * (n * F.log(n) - n + F.log(n * (2 * math.pi)) / 2)
        return F.mean(_apply_weighting(F, values, self._weight, sample_weight))


class CosineEmbeddingLoss(Loss):
    """`1 - cosine` for pairs of vectors labelled 1, and `max(0, cosine - margin)` for -1."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None
    ) -> Any:
        input1 = F.reshape_like(input1, input2)
        lengths = F.maximum(F.norm(input1, axis=-1) * F.norm(input2, axis=-1), _TINY)
        cosine = F.reshape(F.sum(input1 * input2, axis=-1) / lengths, shape=(-1, 1))
        label = F.reshape(label, shape=(-1, 1))
        values = (label == 1) * (1 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        return _apply_weighting(F, values, self._weight, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: each row of `x1` should be nearest to the same row of `x2`."""

    def __init__(
        self,
        smoothing_parameter: float = 0.3,
        weight: float = 1.0,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        if batch_axis != 0:
            raise ArgumentError(f"SDMLLoss: batch_axis must be 0, not {batch_axis}")
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        differences = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        logs = F.log_softmax(-F.sum(F.square(differences), axis=2), axis=1)
        rows = F.contrib.arange_like(logs, axis=0)
        same = F.broadcast_equal(F.expand_dims(rows, axis=1), F.expand_dims(rows, axis=0))
        others = F.broadcast_div(1 - same, F.sum(1 - same, axis=1, keepdims=True))
        label = same * (1 - self.smoothing_parameter) + others * self.smoothing_parameter
        divergence = F.sum(label * (F.log(label + _TINY) - logs), axis=1)
        return _apply_weighting(F, divergence, self._weight)
