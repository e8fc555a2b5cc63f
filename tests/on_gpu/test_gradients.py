"""Every operator's gradient on a GPU."""

from ops.test_conformance import each
from ops.test_gradients import DIFFERENTIABLE, check_operator


@each(DIFFERENTIABLE)
def test_gradient_matches_finite_differences(operator, rng):
    check_operator(operator, rng, ranges=1)
