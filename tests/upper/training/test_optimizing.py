"""What the recordings of MXNet do not show of initializers, optimizers and the trainer."""

import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
from dist.test_ranks import mpiexec
from gpus import simulated_gpus
from upper.training.cases import OPTIMIZERS, adam, network, train

import plait as mx
from plait import autograd, engine, gluon, nd


def initialized(initializer, shape, name="a_weight"):
    array = nd.empty(shape)
    initializer(mx.init.InitDesc(name), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    ("initializer", "variance", "is_uniform"),
    [
        (mx.init.Uniform(0.3), 0.03, True),
        (mx.init.Normal(0.3), 0.09, False),
        (mx.init.Xavier(), 1 / 900, True),
        (mx.init.Xavier("gaussian", "in", 2), 2 / 600, False),
        (mx.init.Xavier(factor_type="out"), 1 / 1200, True),
        (mx.init.MSRAPrelu(slope=0.5), 1.6 / 900, False),
    ],
)
def test_random_weights_have_their_distribution(initializer, variance, is_uniform):
    weights = initialized(mx.init.create(initializer.dumps()), (200, 100, 2, 3))
    assert np.mean(weights**2) == pytest.approx(variance, rel=0.03)  # 7 standard errors
    assert (abs(weights).max() < 1.74 * variance**0.5) == is_uniform


@pytest.mark.parametrize("shape", [(3, 2, 4), (8, 3)])
def test_orthogonal_weights(shape):
    matrix = initialized(mx.init.Orthogonal(2), shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_mixed_and_load_go_by_name():
    fallback = mx.init.Mixed([".*1_", ".*"], [mx.init.Constant(4), mx.init.Constant([5, 6])])
    net = network(mx, mx.cpu())
    load = mx.init.Load({"arg:net_dense0_weight": nd.full((3, 2), 9)}, fallback)
    net.initialize(load, force_reinit=True)
    assert [layer.weight.data().mean().item() for layer in net] == [9, 4]
    assert initialized(load, (1, 2)).tolist() == [[5, 6]]
    with pytest.raises(ValueError, match="saved with"):
        initialized(load, (2, 3), "net_dense0_weight")


def test_users_register_their_own():
    @mx.init.register
    class Sevens(mx.init.Initializer):
        def _init_weight(self, name, data):
            data[:] = 7

    @mx.optimizer.Optimizer.register
    class Plain(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight -= self._get_lr(index) * self.rescale_grad * grad

    param = gluon.Parameter("p", shape=1, init="sevens", lr_mult=3)
    param.initialize()
    with autograd.record():
        loss = 4 * param.data()
    loss.backward()
    gluon.Trainer([param], "plain", {"learning_rate": 1}).step(2)
    assert param.data().item() == 1


def step_once(name, settings, weight, grad):
    mx.optimizer.get_updater(mx.optimizer.create(name, **settings))(0, grad, weight)
    return weight


@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_no_optimizer_waits_or_makes_nan_of_zeros(name, settings):
    gate, grad = threading.Event(), nd.zeros((2, 2))
    held = engine.push(lambda _: gate.wait(60), writes=[grad])
    weight = step_once(name, settings, nd.zeros((2, 2)), grad)
    gate.set()
    assert held.result()
    assert not weight.asnumpy().any()


def test_langevin_noise_has_the_rate_as_its_variance():
    weight = step_once("sgld", {"learning_rate": 4}, nd.zeros(10**5), nd.ones(10**5)).asnumpy()
    assert (weight.mean(), weight.var()) == pytest.approx((-2, 4), rel=0.03)  # 7 standard errors


def test_delay_compensation_with_momentum():
    update = mx.optimizer.get_updater(mx.optimizer.DCASGD(0.5, 2, learning_rate=1))
    weight = nd.zeros(2)
    update([0, 0], [nd.ones(2), nd.full(2, 3)], [weight, weight])
    assert weight.tolist() == [-1 - 0.5 - (3 + 2 * 9 * -1)] * 2


def assert_same_weights(found, wanted):
    for copies, (reference, *_) in zip(found, wanted, strict=True):
        for each in copies:
            np.testing.assert_allclose(each.asnumpy(), reference.asnumpy(), rtol=0, atol=1e-5)


@pytest.mark.parametrize("update_on_kvstore", [None, False])
def test_training_resumes_on_other_devices(tmp_path, update_on_kvstore):
    net = network(mx, mx.cpu())
    trainer = adam(mx, net)
    train(mx, net, trainer, range(3))
    net.save_parameters(tmp_path / "params")
    trainer.save_states(tmp_path / "states")
    wanted = train(mx, net, trainer, range(3, 6))
    with simulated_gpus():
        devices = [mx.gpu(1), mx.gpu(0)]
        net = network(mx, devices)
        net.load_parameters(tmp_path / "params", devices)
        trainer = adam(mx, net, update_on_kvstore=update_on_kvstore)
        trainer.load_states(tmp_path / "states")
        assert_same_weights(train(mx, net, trainer, range(3, 6)), wanted)


@pytest.mark.parametrize(
    "contents", [b"", b"not a pickle", pickle.dumps([1]), pickle.dumps({9: 0})]
)
def test_wrong_states_are_refused(tmp_path, contents):
    (tmp_path / "states").write_bytes(contents)
    with pytest.raises(ValueError, match=r"saved states|only 4 parameters"):
        adam(mx, network(mx, mx.cpu())).load_states(tmp_path / "states")


def scalars(contexts, grad_req="write"):
    params = [gluon.Parameter(name, grad_req, shape=1, init="zeros") for name in "ab"]
    for param in params:
        param.initialize(ctx=contexts)
    return *params, gluon.Trainer(params, "sgd", {"learning_rate": 1})


def use(*arrays):
    with autograd.record():
        losses = [-array for array in arrays]
    autograd.backward(losses)


@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_a_stale_gradient_is_refused_or_skipped(grad_req):
    a, b, trainer = scalars(mx.cpu(), grad_req)
    use(a.data(), b.data())
    trainer.step(1)
    use(a.data())
    gluon.utils.clip_global_norm([a.grad(), b.grad()], 0.5)
    with pytest.raises(UserWarning, match="'b' on cpu"):
        trainer.step(1)
    assert a.data().item() == 1
    trainer.step(1, ignore_stale_grad=True)
    assert a.data().item() > 1
    assert b.data().item() == 1


def test_an_optimizers_own_writes_leave_a_gradient_stale():
    class Clipping(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            grad *= self.rescale_grad
            grad[:] = nd.clip(grad, -0.5, 0.5)
            weight -= grad

    a, b, _ = scalars(mx.cpu())
    trainer = gluon.Trainer([a, b], Clipping())
    for used in (a, b), (a,):
        use(*(param.data() for param in used))
        trainer.step(1, ignore_stale_grad=True)
    assert (a.data().item(), b.data().item()) == (1, 0.5)


def test_gradients_can_be_changed_between_the_sum_and_the_update():
    a, b, trainer = scalars([mx.cpu(0), mx.cpu(1)])
    use(*a.list_data(), *b.list_data())
    trainer.step(1)
    use(*a.list_data(), b.data(mx.cpu(1)))
    trainer.allreduce_grads()
    assert [grad.item() for grad in a.list_grad() + b.list_grad()] == [-2, -2, -1, -1]
    for grad in a.list_grad():
        grad *= 5
    trainer.update(1, ignore_stale_grad=True)
    assert [x.item() for x in a.list_data() + b.list_data()] == [12, 12, 3, 3]


@pytest.mark.parametrize(("update_on_kvstore", "grads"), [(None, [-1, -2]), (False, [-3, -3])])
def test_a_step_leaves_each_devices_gradient_as_mxnet_does(update_on_kvstore, grads):
    a, _, _ = scalars([mx.cpu(0), mx.cpu(1)])
    trainer = gluon.Trainer([a], "sgd", {"learning_rate": 1}, update_on_kvstore=update_on_kvstore)
    use(*a.list_data(), a.data(mx.cpu(1)))
    trainer.step(1)
    assert [x.item() for x in a.list_data() + a.list_grad()] == [3, 3, *grads]


def test_ranks_train_as_one_process_does():
    assert mpiexec(2, Path(__file__).with_name("on_two_ranks.py")).stdout.split() == ["done"] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.kv.create("dist_async"), "no parameter servers"),
        (lambda: mx.kv.create("lokal"), "no kvstore is named"),
        (lambda: mx.kv.create().push(1, nd.ones(1)), "init first"),
        (lambda: gluon.Trainer([], "sgd", compression_params={"type": "2bit"}), "compress"),
        (lambda: gluon.Trainer([], "sgdd"), "no optimizer is named 'sgdd'"),
        (lambda: gluon.Trainer([], "sgd").step(0), "batch_size"),
        (lambda: gluon.Trainer([nd.ones(1)], "sgd"), "Parameters"),
        (lambda: mx.optimizer.Adam(beta1=1), "beta1"),
        (lambda: mx.lr_scheduler.MultiFactorScheduler([3, 2]), "increasing"),
        (lambda: initialized(mx.init.Xavier(), 3), "two axes"),
        (lambda: initialized(mx.init.One(), 3, "table"), "cannot tell how"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(mx.PlaitError, match=message):
        call()


def test_a_job_for_parameter_servers_is_refused(monkeypatch):
    monkeypatch.setenv("DMLC_ROLE", "worker")
    with pytest.raises(mx.PlaitError, match="mpiexec"):
        mx.kv.create("dist_sync")


def test_a_scalar_of_plait_np_can_be_the_learning_rate():
    optimizer, weight = mx.optimizer.SGD(), nd.ones(2)
    optimizer.set_learning_rate(mx.np.cos(0.0) / 4)
    mx.optimizer.get_updater(optimizer)(0, nd.ones(2), weight)
    assert weight.tolist() == [0.75, 0.75]
