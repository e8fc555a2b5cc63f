"""Module, its checkpoints and its callbacks."""

import logging
import re
from collections import namedtuple

import pytest
from gpus import simulated_gpus
from support import ROOT, run_python
from upper.symbols import cases
from upper.symbols.recorded import HERE, RESULTS, assert_close

import plait as mx
from plait import nd

Batch = namedtuple("Batch", ["data"])
DATA, LABELS = [("data", (8, 3))], [("softmax_label", (8,))]


def bound(*args, **options):
    module = mx.mod.Module(cases.classifier(mx))
    module.bind(*args, **options)
    module.init_params()
    return module


def test_fitting_and_resuming_match_mxnet_from_either_checkpoint(tmp_path):
    module = cases.fitted(mx)
    assert_close(cases.summary(mx, module), RESULTS["fitted"])
    module.save_checkpoint(tmp_path / "fitted", 2, save_optimizer_states=True)
    assert (
        nd.load(tmp_path / "fitted-0002.params").keys()
        == nd.load(HERE / "fitted-0002.params").keys()
    )
    for folder in (tmp_path, HERE):
        assert_close(cases.summary(mx, cases.resumed(mx, folder / "fitted")), RESULTS["resumed"])


def test_devices_share_each_batch_as_in_mxnet():
    with simulated_gpus():
        module = cases.fitted(mx, context=[mx.gpu(0), mx.gpu(1)], work_load_list=[3, 5])
        assert_close(cases.summary(mx, module), RESULTS["two devices"])
        parts = module.get_outputs(merge_multi_context=False)[0]
        assert [(each.context, len(each)) for each in parts] == [(mx.gpu(0), 3), (mx.gpu(1), 5)]


def test_fixed_parameters_match_mxnet():
    module = cases.fitted(mx, fixed_param_names=["fc1_weight"])
    assert_close(cases.summary(mx, module), RESULTS["fixed"])


def test_buckets_share_their_parameters_as_in_mxnet():
    assert_close(cases.bucketed(mx), RESULTS["bucketed"])


def test_a_trained_model_predicts_with_no_label_for_any_batch_size():
    symbol, arg_params, aux_params = mx.model.load_checkpoint(HERE / "fitted", 2)
    both = mx.sym.Group([symbol, symbol.get_internals()["tanh_output"]])
    module = mx.mod.Module(both, label_names=None)
    module.bind([("data", (1, 3))], module._label_shapes, for_training=False)
    module.set_params(arg_params, aux_params)
    for size in (1, 5, 2):
        module.forward(Batch([nd.array(cases.values("data", (size, 3)))]))
        scores, features = module.get_outputs()
        expected = RESULTS["fitted"]["predictions"][: 2 * size]
        assert_close({"scores": cases.listed(scores)}, {"scores": expected})
        assert features.shape == (size, 4)


def test_inputs_have_gradients_and_states_are_no_parameters():
    net = mx.sym.var("data") * mx.sym.var("state")
    module = mx.mod.Module(net, label_names=None, state_names=["state"])
    module.bind([("data", (2,))], inputs_need_grad=True)
    module.init_params()
    module.set_states(value=3)
    module.forward(Batch([nd.ones(2)]))
    module.backward([nd.array([1, 2])])
    assert (module.get_input_grads()[0].tolist(), module.get_params()) == ([3, 6], ({}, {}))


def test_callbacks_log_and_save(tmp_path, caplog):
    module, callback = mx.mod.Module(cases.classifier(mx)), mx.callback
    with caplog.at_level(logging.INFO):
        module.fit(
            cases.batches(mx),
            cases.batches(mx),
            num_epoch=2,
            batch_end_callback=[
                callback.log_train_metric(2),
                callback.Speedometer(8, 2),
                callback.ProgressBar(2, 4),
            ],
            epoch_end_callback=callback.module_checkpoint(module, tmp_path / "m", 2, True),
            eval_end_callback=callback.LogValidationMetricsCallback(),
        )
    assert re.search(r"Epoch\[1\] Batch \[0-2\]\tSpeed: \S+ samples/sec\taccuracy=\d", caplog.text)
    assert re.search(r"Epoch\[1\] Train-accuracy=\d", caplog.text)
    assert "Iter[1] Batch[2] Train-accuracy" in caplog.text
    assert "[==--] 50%" in caplog.text
    assert caplog.text.count("Validation-accuracy") == 4
    saved = sorted(path.name for path in tmp_path.iterdir())
    assert saved == ["m-0002.params", "m-0002.states", "m-symbol.json"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: mx.mod.Module(cases.classifier(mx), ["image"]), "has no 'image'"),
        (lambda: mx.mod.Module(cases.classifier(mx)).forward(None), "call bind first"),
        (lambda: bound([("image", (8, 3))]), "data_names"),
        (lambda: bound(DATA).set_params({}, {}), "no values for .*fc1_weight"),
        (lambda: bound(DATA).set_params({"fc1_bias": nd.ones(1)}, {}, True), "'fc1_bias' must"),
        (lambda: bound(DATA).forward(Batch([nd.ones((8, 4))])), "'fc1_weight' must have shape"),
        (lambda: bound(DATA, LABELS).forward_backward(Batch([nd.ones((8, 3))])), "softmax_label"),
        (lambda: bound(DATA, for_training=False).backward(), "for_training=False"),
        (lambda: bound(DATA, LABELS).update(), "call init_optimizer first"),
        (lambda: bound(DATA, LABELS).init_optimizer("nowhere"), "no kvstore is named"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(mx.MXNetError, match=message):
        mistake()


def test_gluons_parameters_are_not_taken_for_a_checkpoint(tmp_path):
    nd.save(tmp_path / "net-0000.params", {"0.weight": nd.ones(1)})
    with pytest.raises(ValueError, match="load_parameters"):
        mx.model.load_params(tmp_path / "net", 0)


@pytest.mark.parametrize("name", ["module_fit.py", "centernet.py"])
def test_an_example_prints_what_it_does_in_mxnet(name):
    assert (
        run_python("-m", "plait", "run", ROOT / "examples/from_mxnet" / name).stdout
        == RESULTS[name]
    )
