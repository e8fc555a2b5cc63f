"""Saved states are pickles that name private modules and attributes. Old files must still load.

The files were written by `save` with Plait 0.1.0. Never write them again: add new ones.
"""

import pytest
from upper.training.cases import RECORDED, adam, network, train
from upper.training.test_optimizing import assert_same_weights

import plait as mx

TRAINERS = {
    "adam": adam,
    "nag": lambda mx, net: mx.gluon.Trainer(net.collect_params(), "nag", {"momentum": 0.9}),
}


def trained(name):
    net = network(mx, mx.cpu())
    trainer = TRAINERS[name](mx, net)
    train(mx, net, trainer, range(3))
    return net, trainer


def save(name):
    trained(name)[1].save_states(RECORDED / f"plait-0.1.0-{name}.states")


@pytest.mark.parametrize("name", TRAINERS)
def test_training_resumes_from_the_states_of_an_earlier_release(name):
    wanted = train(mx, *trained(name), range(3, 6))
    net, _ = trained(name)
    trainer = TRAINERS[name](mx, net)
    trainer.load_states(RECORDED / f"plait-0.1.0-{name}.states")
    assert_same_weights(train(mx, net, trainer, range(3, 6)), wanted)
