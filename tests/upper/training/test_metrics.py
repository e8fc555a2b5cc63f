import copy
import math
import threading

import pytest
from gpus import simulated_gpus

import plait as mx
from plait import autograd, engine, nd

SCORES, LABELS = [[0.2, 0.8], [0.6, 0.4], [0.1, 0.9]], [1, 0, 0]


@pytest.mark.parametrize("name", ["acc", "top_k_acc", "ce", "f1", "mcc", "pcc", "loss", "mse"])
def test_only_get_waits_and_it_sees_the_values_at_the_update(name):
    plain, metric = mx.metric.create(name), mx.metric.create(name)
    plain.update(nd.array(LABELS), nd.array(SCORES))
    gate, labels, scores = threading.Event(), nd.array(LABELS), nd.array(SCORES)
    held = engine.push(lambda *_: gate.wait(60), writes=[labels, scores])
    metric.update(labels, scores)
    metric.reset_local()
    metric.update(labels, scores)
    scores[:] = 0
    gate.set()
    assert held.result()
    assert metric.get() == copy.deepcopy(metric).get() == plain.get()
    assert metric.global_num_inst == 2 * metric.num_inst


def test_any_kind_of_array_on_any_device_also_while_recording():
    metric = mx.metric.create(["acc", "ce", lambda label, pred: (label.sum(), 2)])
    with simulated_gpus():
        scores = nd.array(SCORES, mx.gpu(1))
        scores.attach_grad()
        with autograd.record():
            metric.update([mx.np.array(LABELS)], [scores * 1])
        names, values = metric.get()
    assert names == ["accuracy", "cross-entropy", "custom(<lambda>)"]
    assert values == pytest.approx([2 / 3, -math.log(0.8 * 0.6 * 0.1) / 3, 0.5])


def test_a_subclass_adds_to_the_totals():
    @mx.metric.register
    class Generous(mx.metric.Accuracy):
        def update(self, labels, preds):
            super().update(labels, preds)
            self.sum_metric += 1

    metric = mx.metric.create(**Generous(output_names=["out"]).get_config())
    assert math.isnan(metric.get()[1])
    metric.update_dict({"label": nd.array(LABELS)}, {"other": None, "out": nd.array(SCORES)})
    assert metric.get() == ("accuracy", 1)


@pytest.mark.parametrize("name", ["acc", "top_k_acc", "ce", "f1", "mae", "pearsonr"])
def test_a_wrong_shape_is_refused_at_the_call(name):
    with pytest.raises(ValueError, match="shape"):
        mx.metric.create(name).update(nd.ones(4), nd.array(SCORES))


@pytest.mark.parametrize("name", ["ce", "f1"])
def test_a_wrong_label_is_raised_by_get_until_reset(name):
    metric = mx.metric.create(name)
    metric.update(nd.array([0, 1, 2]), nd.array(SCORES))
    for _ in range(2):
        with pytest.raises(ValueError, match="classes"):
            metric.get()
    metric.reset()
    assert math.isnan(metric.get()[1])
