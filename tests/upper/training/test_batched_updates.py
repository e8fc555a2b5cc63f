"""Many parameters are updated by one task, with the bits that separate calls give."""

from contextlib import nullcontext

import numpy as np
import pytest
from gpus import simulated_gpus
from upper.training.cases import OPTIMIZERS

import plait as mx
from plait import autograd, engine, gluon, nd
from plait._upper.optimizer import _batches

SHAPES = [(3, 5), (1, 70), (3, 5), (0, 2), (4, 1), (3, 5), (9, 9)]
NAMES = ["a_weight", "a_gamma", "a_bias", "b_weight", "c_weight", "d_weight", "e_weight"]


def tuned(name, settings):
    optimizer = mx.optimizer.create(
        name,
        **settings,
        wd=0 if name == "groupadagrad" else 0.1,
        clip_gradient=0.8,
        learning_rate=0.1,
        lr_scheduler=mx.lr_scheduler.FactorScheduler(1, 0.7),
        param_idx2name=dict(enumerate(NAMES)),
        multi_precision=True,
    )
    optimizer.set_lr_mult({"c_weight": 2})
    return optimizer


def arrays_in(state):
    if isinstance(state, tuple | list):
        return [array for each in state for array in arrays_in(each)]
    return [] if state is None else [state]


def trained(optimizer, seed, dtypes, ctx=None, shapes=SHAPES):
    """The bytes of the weights and states, and the counts, of which one misses a step."""
    rng, update = np.random.default_rng(seed), mx.optimizer.get_updater(optimizer)
    mx.random.seed(1)

    def arrays():
        dtype_of = dtypes * len(shapes)
        return [
            nd.array(rng.normal(size=s), ctx, d) for s, d in zip(shapes, dtype_of, strict=False)
        ]

    weights = arrays()
    for first in 0, 1, 0:
        update([*range(first, len(shapes))], arrays()[first:], weights[first:])
    results = weights + arrays_in([*update.states.values()])
    return [each.asnumpy().tobytes() for each in results], optimizer._index_update_count


@pytest.mark.parametrize(("name", "settings"), [*OPTIMIZERS, ("groupadagrad", {}), ("sgld", {})])
def test_a_batch_has_the_bits_of_separate_updates(name, settings, monkeypatch, rng):
    seed, dtypes = rng.integers(2**32), ["float32", "float32", "float16", "float64"]
    monkeypatch.setattr(_batches, "MAX_ELEMENTS", 80)
    monkeypatch.setattr(_batches, "MAX_PARAMETERS", 5)
    together = trained(tuned(name, settings), seed, dtypes)
    monkeypatch.setattr(_batches, "MAX_ELEMENTS", -1)
    assert together == trained(tuned(name, settings), seed, dtypes)


@pytest.mark.parametrize("name", ["adam", "lamb"])
@pytest.mark.parametrize("where", ["gpu", "debug mode"])
def test_other_devices_and_modes_give_the_same_bits(name, where):
    expected = trained(tuned(name, {}), 0, ["float32"], shapes=[(), *SHAPES[:2]])
    with simulated_gpus() if where == "gpu" else engine.debug():
        ctx = mx.gpu() if where == "gpu" else None
        assert trained(tuned(name, {}), 0, ["float32"], ctx, [(), *SHAPES[:2]]) == expected


def tasks_run():
    nd.waitall()
    stats = engine.stats()
    return stats["inline"] + stats["on_workers"] + stats["on_waiters"]


@pytest.mark.parametrize(("name", "settings"), [each for each in OPTIMIZERS if each[0] != "lbsgd"])
def test_a_trainers_step_is_one_task(name, settings):
    params = [gluon.Parameter(f"p{i}", shape=(2, 1 + i), lr_mult=1 + i % 2) for i in range(4)]
    for param in params:
        param.initialize()
    trainer = gluon.Trainer(params, name, settings)
    for _ in range(2):  # the first step also creates the states
        with autograd.record():
            losses = [param.data().sum() for param in params]
        autograd.backward(losses)
        before = tasks_run()
        trainer.step(1)
    assert tasks_run() - before == 1


@pytest.mark.parametrize("arrangement", ["shared", "chained", "two devices"])
def test_updates_that_cannot_be_one_task_are_made_in_order(arrangement):
    with simulated_gpus() if arrangement == "two devices" else nullcontext():
        first = nd.ones(2)
        second = nd.ones(2, mx.gpu() if arrangement == "two devices" else None)
        weights = [first, first if arrangement == "shared" else second]
        grads = [first * 4, first if arrangement == "chained" else second * 2]
        mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=0.5))([0, 1], grads, weights)
        expected = {"shared": [-2, -2], "chained": [-1, 1.5], "two devices": [-1, 0]}
        assert [each[0].item() for each in weights] == expected[arrangement]


@pytest.mark.parametrize(
    ("size", "dtype", "cause"), [(3, "float32", r"\(3,\)"), (2, "float64", "float64")]
)
def test_a_wrong_state_is_refused_by_the_operator(size, dtype, cause):
    update = mx.optimizer.get_updater(mx.optimizer.SGD(momentum=0.5))
    update.states[0] = nd.zeros(size, dtype=dtype)
    with pytest.raises(mx.PlaitError, match=f"sgd_mom_update: .*{cause}"):
        update(0, nd.ones(2), nd.ones(2))


def test_a_method_that_is_replaced_on_an_instance_is_called_for_each_parameter():
    optimizer, weights = mx.optimizer.SGD(), [nd.zeros(1) for _ in range(3)]
    optimizer._get_lr = lambda index: index + 1
    mx.optimizer.get_updater(optimizer)([0, 1, 2], [nd.ones(1)] * 3, weights)
    assert [each.item() for each in weights] == [-1, -2, -3]


def test_a_subclass_is_given_real_arrays():
    class Halving(mx.optimizer.SGD):
        def update(self, index, weight, grad, state):
            super().update(index, weight, grad / grad.max().item() / 2, state)

    weight = nd.ones(1)
    mx.optimizer.get_updater(Halving(learning_rate=1))(0, nd.array([8]), weight)
    assert weight.item() == 0.5
