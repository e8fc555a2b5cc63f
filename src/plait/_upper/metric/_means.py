"""Metrics that are a sum over batches, divided by a count.

Shapes are checked at the call. What is large, such as a language model's predictions, is reduced
by operators on its own device, and the rest is measured by NumPy in a closure.
"""

import math
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_list, as_nd
from plait._upper.metric._base import EvalMetric, Names, alias, pairs, register
from plait.engine._errors import ArgumentError


class Measured(EvalMetric):
    """A built-in metric, whose settings are attributes and part of its configuration."""

    def __init__(self, name: str, output_names: Names, label_names: Names, **settings: Any) -> None:
        vars(self).update(settings)
        super().__init__(name, output_names, label_names, has_global_stats=True, **settings)

    def update(self, labels: Any, preds: Any) -> None:
        batches = [
            self._prepare(as_nd(label).detach(), as_nd(pred).detach())
            for label, pred in pairs(labels, preds)
        ]
        for arrays in batches:
            self._queue(self._measure, *arrays)

    def _prepare(self, label: Any, pred: Any) -> tuple[Any, ...]:
        """Checks the shapes, and returns the arrays whose values `_measure` needs."""
        self._check_count(label, pred.size, pred)
        return label, pred

    def _measure(self, label: Any, pred: Any) -> Any:
        raise NotImplementedError

    def _check_count(self, label: Any, count: int, pred: Any) -> None:
        if label.size != count:
            raise ArgumentError(
                f"{self.name}: predictions of shape {pred.shape} need {count} labels, "
                f"not the shape {label.shape}"
            )


@register
@alias("acc")
class Accuracy(Measured):
    """The share of right predictions: scores along `axis`, or classes in the labels' shape."""

    axis: int

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)

    def _prepare(self, label: Any, pred: Any) -> tuple[Any, ...]:
        classes = pred if pred.shape == label.shape else nd.argmax(pred, self.axis, dtype="int64")
        self._check_count(label, classes.size, pred)
        return label, classes

    def _measure(self, label: Any, pred: Any) -> Any:
        return int((np.trunc(label.ravel()) == np.trunc(pred.ravel())).sum()), label.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(Measured):
    """The share of labels that are among the `top_k` highest scores of their row."""

    top_k: int

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ArgumentError(f"top_k must be at least 1, not {top_k}")
        name = f"{name.removesuffix(f'_{top_k}')}_{top_k}"
        super().__init__(name, output_names, label_names, top_k=top_k)

    def _prepare(self, label: Any, pred: Any) -> tuple[Any, ...]:
        if pred.ndim != 2:
            raise ArgumentError(f"{self.name}: predictions need two axes, not {pred.shape}")
        self._check_count(label, len(pred), pred)
        return label, nd.topk(pred, k=min(self.top_k, pred.shape[1]), dtype="int64")

    def _measure(self, label: Any, pred: Any) -> Any:
        return int((np.trunc(label.reshape(-1, 1)) == pred).sum()), label.size


class _Likelihood(Measured):
    axis, eps = -1, 0.0
    ignore_label: Any = None

    def _prepare(self, label: Any, pred: Any) -> tuple[Any, ...]:
        classes = pred.shape[self.axis]
        self._check_count(label, pred.size // classes, pred)
        shape = np.delete(pred.shape, self.axis).tolist() or [1]
        picked = nd.pick(pred, label.as_in_context(pred.context).reshape(shape), self.axis)
        return label, picked, nd.full(1, classes, dtype="int64")

    def _measure(self, label: Any, pred: Any, classes: Any = None) -> Any:
        is_kept = label.ravel() != (math.nan if self.ignore_label is None else self.ignore_label)
        label, chances = label.ravel()[is_kept], pred.ravel()[is_kept].astype(float)
        check_classes(self.name, label, classes[0])
        with np.errstate(divide="ignore", invalid="ignore"):
            return -float(np.log(self._floored(chances)).sum()), label.size

    def _floored(self, chances: Any) -> Any:
        return chances + self.eps


def check_classes(name: str, label: Any, classes: int) -> None:
    if (strays := label[~((label >= 0) & (label < classes))]).size:
        raise ArgumentError(f"{name}: the label {strays[0]} is not one of {classes} classes")


@register
@alias("ce")
class CrossEntropy(_Likelihood):
    """The mean of `-log(p + eps)`, where `p` is the probability predicted for the label."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)


@register
@alias("nll_loss")
class NegativeLogLikelihood(_Likelihood):
    """`CrossEntropy` under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)


@register
class Perplexity(_Likelihood):
    """The exponential of the cross-entropy, over the labels other than `ignore_label`."""

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label)
        self.axis = axis
        if axis != -1:
            self._kwargs["axis"] = axis

    def _floored(self, chances: Any) -> Any:
        return np.maximum(chances, 1e-10)

    def _value(self, total: Any, count: Any) -> Any:
        return math.exp(super()._value(total, count))


class _Error(Measured):
    def _prepare(self, label: Any, pred: Any) -> tuple[Any, ...]:
        label, pred = (x.reshape(-1, 1) if x.ndim == 1 else x for x in (label, pred))
        if label.size == pred.size and len(label) == len(pred):
            return label.reshape(pred.shape), pred
        if label.ndim != pred.ndim or len(label) != len(pred):
            raise ArgumentError(f"{self.name}: the shapes {label.shape} and {pred.shape} differ")
        np.broadcast_shapes(label.shape, pred.shape)
        return label, pred

    def _measure(self, label: Any, pred: Any) -> Any:
        with np.errstate(all="ignore"):
            return float(self._mean(label.astype(float) - pred)), 1

    def _mean(self, errors: Any) -> Any:
        raise NotImplementedError


@register
class MAE(_Error):
    """The mean absolute error. Each batch has the same weight, whatever its size."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _mean(self, errors: Any) -> Any:
        return abs(errors).mean()


@register
class MSE(_Error):
    """The mean squared error. Each batch has the same weight, whatever its size."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _mean(self, errors: Any) -> Any:
        return np.square(errors).mean()


@register
class RMSE(_Error):
    """The mean over batches of the root of their mean squared error."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _mean(self, errors: Any) -> Any:
        return np.sqrt(np.square(errors).mean())


@register
class Loss(EvalMetric):
    """The mean of the elements of the predictions, which are losses. Labels are not used."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: Any, preds: Any) -> None:
        for losses in as_list(preds):
            self._queue(lambda values: (float(values.sum(dtype=float)), values.size), losses)


@register
class Torch(Loss):
    """`Loss` under another name."""

    def __init__(
        self, name: str = "torch", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss` under another name."""

    def __init__(
        self, name: str = "caffe", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)
