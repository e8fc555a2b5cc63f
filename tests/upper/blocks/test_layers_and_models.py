"""Layers, losses, the model zoo and the example, against recordings of MXNet."""

import json
import re

import numpy as np
import pytest
from plait.gluon import nn
from plait.gluon.model_zoo import vision
from support import ROOT, run_python
from upper.blocks import block_cases as cases

import plait as mx
from plait import gluon, nd

LAYERS = json.loads((cases.RECORDED / "layers.json").read_text())
MODELS = json.loads((cases.RECORDED / "models.json").read_text())


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("case", cases.LAYERS)
def test_a_block_has_mxnets_parameters_values_and_gradients(case, hybridized):
    layout, arrays = cases.outcome(mx, case, hybridized)
    assert layout == LAYERS[case][0]
    for array, (dtype, shape, values) in zip(arrays, LAYERS[case][1], strict=True):
        assert (array.dtype.name, list(array.shape)) == (dtype, shape)
        np.testing.assert_allclose(array.ravel(), values, rtol=1e-4, atol=1e-5)


def test_every_layer_and_loss_has_a_case():
    used = set(re.findall(r"\w+", " ".join(cases.LAYERS)))
    for module in nn, gluon.loss:
        classes = {getattr(module, name) for name in module.__all__}
        classes -= {getattr(module, name) for name in used.intersection(module.__all__)}
        assert classes <= {nn.Block, nn.HybridBlock, nn.SymbolBlock, gluon.loss.Loss}


@pytest.mark.parametrize("name", cases.MODELS)
def test_a_model_has_mxnets_parameters_and_operators(name):
    assert cases.digests(cases.architecture(mx, name)) == MODELS[name]


def test_pretrained_weights_come_from_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    folder = tmp_path / "models"
    folder.mkdir()
    with pytest.raises(FileNotFoundError, match=r"downloads nothing.*mobilenet0\.25\.params"):
        vision.mobilenet0_25(pretrained=True)
    network, x = vision.mobilenet0_25(classes=2), nd.ones((1, 3, 8, 8))
    network.initialize(mx.init.Xavier(magnitude=6))
    expected = network(x).tolist()
    network.save_parameters(folder / "mobilenet0.25-0123abcd.params")
    assert vision.get_model("mobilenet0.25", pretrained=True, classes=2)(x).tolist() == expected
    (folder / "mobilenet0.25-ffffffff.params").touch()
    with pytest.raises(ValueError, match="Copy the one to use"):
        vision.mobilenet0_25(pretrained=True, root=folder)


def test_the_example_prints_what_it_does_in_mxnet():
    script = ROOT / "examples/from_mxnet/gluon_convnet.py"
    printed = run_python("-m", "plait", "run", script).stdout
    recorded = (cases.RECORDED / "example.txt").read_text()
    found, expected = ([*map(float, re.findall(r"\d\.\d+", text))] for text in (printed, recorded))
    np.testing.assert_allclose(found, expected, atol=1.5e-4)  # they are printed to four places


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Conv2D(2, (3, 3, 3)), "kernel_size must be a number or 2"),
        (lambda: nn.Conv2D(3, 1, groups=2), "2 groups do not divide"),
        (lambda: nn.MaxPool1D(layout="NCHW"), "layout must be NCW or NWC"),
        (lambda: nn.Lambda("nothing"), "neither a function nor the name"),
        (lambda: gluon.loss.LogisticLoss(label_format="01"), "label_format must be"),
        (lambda: vision.get_model("resnet19_v1"), "must be one of .*resnet18_v1"),
    ],
)
def test_a_bad_setting_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
