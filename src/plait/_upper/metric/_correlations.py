"""Metrics that are a function of pooled statistics: a confusion matrix, or moments."""

import math
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper._host import as_nd
from plait._upper.metric._base import Names, alias, pairs, register
from plait._upper.metric._means import Measured, check_classes
from plait.engine._errors import ArgumentError


class _Pooled(Measured):
    """Averages the scores of the batches ("macro"), or scores all of them as one ("micro")."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        if average not in ("macro", "micro"):
            raise ArgumentError(f"average must be macro or micro, not {average!r}")
        super().__init__(name, output_names, label_names)
        self.average = average

    def reset(self) -> None:
        super().reset()
        self._pools: dict[str, Any] = {}

    def reset_local(self) -> None:
        super().reset_local()
        self._pools.pop("", None)

    def _add(self, prefix: str, measured: Any) -> None:
        if self.average == "macro":
            super()._add(prefix, (self._score(measured), 1))
            return
        if prefix in self._pools:
            measured = self._merge(self._pools[prefix], measured)
        self._pools[prefix], count = measured, self._count(measured)
        totals = {"sum_metric": self._score(measured) * count, "num_inst": count}
        vars(self).update({prefix + name: value for name, value in totals.items()})

    def _score(self, statistics: Any) -> float:
        raise NotImplementedError

    def _count(self, statistics: Any) -> int:
        return int(statistics.sum())

    def _merge(self, first: Any, second: Any) -> Any:
        size = max(len(first), len(second))
        return sum(np.pad(each, (0, size - len(each))) for each in (first, second))


def _confusion(label: Any, pred: Any, classes: int) -> Any:
    """Counts, with a row for each true class and a column for each predicted one."""
    cells = label.ravel().astype(int) * classes + pred.ravel().astype(int)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes).astype(float)


def _matthews(confusion: Any) -> tuple[float, float]:
    """The covariance of labels and predictions, and the product of their deviations."""
    count, true, predicted = confusion.sum(), confusion.sum(1), confusion.sum(0)
    spread = (count**2 - true @ true) * (count**2 - predicted @ predicted)
    return float(count * confusion.trace() - true @ predicted), math.sqrt(spread)


class _Binary(_Pooled):
    def update(self, labels: Any, preds: Any) -> None:
        """All the arrays of one call are one batch."""
        batches = [
            self._prepare(as_nd(x).detach(), as_nd(y).detach()) for x, y in pairs(labels, preds)
        ]
        self._queue(self._measure_all, *(array for batch in batches for array in batch))

    def _prepare(self, label: Any, pred: Any) -> tuple[Any, ...]:
        classes = nd.argmax(pred, 1, dtype="int64")
        self._check_count(label, classes.size, pred)
        return label, classes

    def _measure_all(self, *arrays: Any) -> Any:
        label, pred = (np.concatenate(arrays[start::2], axis=None) for start in (0, 1))
        if len(classes := np.unique(label)) > 2:
            raise ArgumentError(f"{self.name} is for two classes, but the labels are {classes}")
        return _confusion(label == 1, pred == 1, 2)


@register
class F1(_Binary):
    """The harmonic mean of precision and recall for class 1, from scores for two classes."""

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, statistics: Any) -> float:
        (_, false_alarms), (misses, hits) = statistics
        return float(2 * hits / max(2 * hits + false_alarms + misses, 1))


@register
class MCC(_Binary):
    """Matthews' correlation coefficient, from scores for two classes. It is 0 if undefined."""

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, statistics: Any) -> float:
        covariance, spread = _matthews(statistics)
        return covariance / spread if spread else 0.0


@register
class PCC(_Pooled):
    """Matthews' coefficient for any number of classes, over all batches. It is NaN if undefined."""

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._has_global_stats = has_global_stats

    def _prepare(self, label: Any, pred: Any) -> tuple[Any, ...]:
        classes = pred if pred.shape == label.shape else nd.argmax(pred, 1, dtype="int64")
        return super()._prepare(label, classes)

    def _measure(self, label: Any, pred: Any) -> Any:
        both = np.concatenate([label, pred], axis=None)
        classes = int(both.max()) + 1
        check_classes(self.name, both, classes)
        return _confusion(label, pred, classes)

    def _score(self, statistics: Any) -> float:
        covariance, spread = _matthews(statistics)
        return covariance / spread if spread else math.nan


@register
@alias("pearsonr")
class PearsonCorrelation(_Pooled):
    """Pearson's correlation between the elements of labels and predictions."""

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _measure(self, label: Any, pred: Any) -> Any:
        """The count, the two means, and the sums of products of the deviations from them."""
        values = np.stack([label.ravel(), pred.ravel()], dtype=float)
        means = values.mean(1, keepdims=True)
        return label.size, means, (values - means) @ (values - means).T

    def _count(self, statistics: Any) -> int:
        return int(statistics[0])

    def _merge(self, first: Any, second: Any) -> Any:
        count, shift = first[0] + second[0], second[1] - first[1]
        products = first[2] + second[2] + shift @ shift.T * first[0] * second[0] / count
        return count, first[1] + shift * second[0] / count, products

    def _score(self, statistics: Any) -> float:
        products = statistics[2]
        spread = math.sqrt(products[0, 0] * products[1, 1])
        return float(products[0, 1] / spread) if spread else math.nan
