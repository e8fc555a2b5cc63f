"""No operator that MXNet's users need is missing, and no gradient goes unchecked unnoticed."""

from operator import attrgetter
from pathlib import Path

from plait import nd
from plait.ops.core.declaration import OPERATORS

# `true_gradient=False` spares an operator the comparison with finite differences.
NOT_THE_DERIVATIVE = {
    "stopping the gradient is its job": ["stop_gradient"],
    "it passes back the gradient of a loss that it does not return": ["SoftmaxOutput"],
    "it ignores the head gradient, as a loss does": ["MakeLoss", "make_loss"],
    "it reads one triangle, and its gradient is that for a symmetric matrix": ["potrf", "syevd"],
    "as for potrf, so tests/np/test_linalg_gradients.py checks it": [
        *["np.linalg.cholesky", "np.linalg.eigh", "np.linalg.eigvalsh"],
    ],
    "backward refuses it by name": ["np.linalg.eig", "np.linalg.lstsq"],
    "graphs call it only when nothing is recorded": ["folded_convolution"],
    "some results are only kept for the gradient, so the layers that use it are checked": [
        *["normalise", "normalise_backward", "move_averages", "recur", "recur_backward"],
    ],
    "its gradient is zero in MXNet": [
        *["box_iou", "box_decode", "MultiBoxPrior", "MultiBoxTarget", "MultiBoxDetection"],
    ],
    "it overwrites its only input, so tests/autograd checks it": ["np.ndarray.sort"],
    "it writes in place, and backward refuses it by name": [
        "adam_update",
        *["sgd_update", "sgd_mom_update", "mp_sgd_update", "mp_sgd_mom_update"],
    ],
    "as in MXNet, no gradient reaches the parameters of a draw": [
        *["uniform", "random_uniform", "sample_uniform", "uniform_like"],
        *["normal", "random_normal", "sample_normal", "normal_like"],
        *["gamma_draw", "random_gamma", "sample_gamma", "gamma_like"],
        *["poisson", "random_poisson", "sample_poisson", "poisson_like"],
        *["exponential", "random_exponential", "sample_exponential", "exponential_like"],
        *["np.random.standard_gamma", "np.random.poisson"],
    ],
}


def test_every_spelling_in_common_use_exists():
    _, *lines = Path(__file__).with_name("spellings.txt").read_text().splitlines()
    assert [name for name in " ".join(lines).split() if not callable(attrgetter(name)(nd))] == []


def test_each_operator_that_is_spared_the_gradient_check_has_a_reason():
    spared = {each.name for each in OPERATORS.values() if not each.true_gradient}
    assert spared == {name for names in NOT_THE_DERIVATIVE.values() for name in names}, (
        "NOT_THE_DERIVATIVE must list exactly the operators with true_gradient=False"
    )
