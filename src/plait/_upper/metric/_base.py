"""The totals that every metric keeps, and metrics made of other metrics or of functions."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from plait import engine
from plait._upper._host import as_list, as_nd, as_numpy
from plait._upper._registry import Registry
from plait.context import cpu
from plait.engine._errors import ArgumentError

Names = Sequence[str] | None


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> Any:
    """Returns both, if their lengths agree, or with `shape` their shapes. `wrap` lists arrays."""
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise ArgumentError(f"the labels' size is {sizes[0]}, but the predictions' is {sizes[1]}")
    return (as_list(labels), as_list(preds)) if wrap else (labels, preds)


def pairs(labels: Any, preds: Any) -> Iterator[tuple[Any, Any]]:
    return zip(*check_label_shapes(as_list(labels), as_list(preds)), strict=True)


class _Total:
    """An attribute that includes all the queued batches, since subclasses read and add to it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, metric: Any, owner: type) -> Any:
        if metric is None:
            return self
        metric._collect()
        return vars(metric).get(self.name, 0)

    def __set__(self, metric: Any, value: Any) -> None:
        metric._collect()
        vars(metric)[self.name] = value


class EvalMetric:
    """Subclasses define `update`, which adds to `sum_metric` and `num_inst`.

    The global totals are those since `reset`, and the local ones those since `reset_local`.
    """

    sum_metric, num_inst, global_sum_metric, global_num_inst = (_Total() for _ in range(4))
    _pending: Any = ()  # the queued batches, each with whether it still counts locally

    def __init__(
        self, name: Any, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name: Any = str(name)
        self.output_names, self.label_names = output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def __getstate__(self) -> dict[str, Any]:
        self._collect()
        return {**vars(self), "_pending": ()}

    def get_config(self) -> dict[str, Any]:
        """The arguments with which `create` makes such a metric."""
        names = {"output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, "name": self.name, **names}

    def update(self, labels: Any, preds: Any) -> None:
        """Adds a batch: an array of each, or lists of arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: dict[str, Any], pred: dict[str, Any]) -> None:
        """`update`, with the arrays that `label_names` and `output_names` select."""
        labels, preds = _select(label, self.label_names), _select(pred, self.output_names)
        self.update(list(labels.values()), list(preds.values()))

    def reset(self) -> None:
        """Forgets all batches."""
        self._pending = ()
        self.sum_metric = self.global_sum_metric = 0.0
        self.num_inst = self.global_num_inst = 0

    def reset_local(self) -> None:
        """Forgets all batches for `get`, but not for `get_global`."""
        self._pending = deque((future, False) for future, _ in self._pending)
        vars(self).update(sum_metric=0.0, num_inst=0)

    def get(self) -> tuple[Any, Any]:
        """The name and the value, which is NaN if there was no batch. It waits for the batches."""
        return self.name, self._value(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """The same since the last `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[Any, Any]]:
        """`get` as a list of pairs."""
        return _zipped(*self.get())

    def get_global_name_value(self) -> list[tuple[Any, Any]]:
        """`get_global` as a list of pairs."""
        return _zipped(*self.get_global())

    def _value(self, total: Any, count: Any) -> Any:
        return total / count if count else math.nan

    def _queue(self, measure: Callable[..., Any], *arrays: Any) -> None:
        """Has the engine call `measure` on the arrays' values, for `_add` to take its result."""
        reads = [as_nd(array).detach().as_in_context(cpu()) for array in arrays]
        self._collect(wait=False)
        self._pending = self._pending or deque()
        self._pending.append((engine.push(measure, reads, name=type(self).__name__), True))

    def _collect(self, wait: bool = True) -> None:
        """Adds batches in their order, so that the totals do not depend on the schedule."""
        while self._pending and (wait or self._pending[0][0].done()):
            future, is_local = self._pending[0]
            measured = future.result()  # a failed batch stays until `reset`: the totals lack it
            self._pending.popleft()
            for prefix in ("global_", "") if is_local else ("global_",):
                self._add(prefix, measured)

    def _add(self, prefix: str, measured: Any) -> None:
        vars(self)[f"{prefix}sum_metric"] += measured[0]
        vars(self)[f"{prefix}num_inst"] += measured[1]


def _select(arrays: dict[str, Any], names: Names) -> dict[str, Any]:
    return arrays if names is None else {name: arrays[name] for name in names}


def _zipped(names: Any, values: Any) -> list[tuple[Any, Any]]:
    listed = (each if isinstance(each, list) else [each] for each in (names, values))
    return list(zip(*listed, strict=False))


_registry = Registry(EvalMetric, "metric")
register, alias = _registry.register, _registry.alias


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """A metric from a name, a function of NumPy labels and predictions, or a list of those."""
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _registry.create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics of the same batches. `get` gives a list of names and a list of values."""

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics = [create(each) for each in metrics or ()]

    def add(self, metric: Any) -> None:
        """Adds anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """One of the metrics."""
        return self.metrics[index]

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, labels: dict[str, Any], preds: dict[str, Any]) -> None:
        for metric in self.metrics:
            metric.update_dict(_select(labels, self.label_names), _select(preds, self.output_names))

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _joined([metric.get() for metric in self.metrics])

    def get_global(self) -> tuple[Any, Any]:
        return _joined([metric.get_global() for metric in self.metrics])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [each.get_config() for each in self.metrics]}


def _joined(results: list[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    names = [name for each, _ in results for name in as_list(each)]
    return names, [value for _, each in results for value in as_list(each)]


@register
class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)`, which gives a number, or a sum and a count.

    `update` waits for the arrays and calls it at once, because it may use Plait or any other state.
    """

    def __init__(
        self,
        feval: Callable[[Any, Any], Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name or _name_of(feval), output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        if self._allow_extra_outputs:
            labels, preds = zip(*zip(as_list(labels), as_list(preds), strict=False), strict=True)
        for label, pred in pairs(labels, preds):
            score = self._feval(as_numpy(label), as_numpy(pred))
            for prefix in "global_", "":
                self._add(prefix, score if isinstance(score, tuple) else (score, 1))

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("a CustomMetric has no configuration, since it holds a function")


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__name__", type(function).__name__)
    return f"custom({name})" if "<" in name else name


def np(
    numpy_feval: Callable[[Any, Any], Any],
    name: str | None = None,
    allow_extra_outputs: bool = False,
) -> CustomMetric:
    """A `CustomMetric` of this function."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
