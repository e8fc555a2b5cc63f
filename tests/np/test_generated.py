"""The tests that come from an operator's declaration, for the rules of `plait.np`."""

from ops import test_conformance as conformance
from ops import test_gradients as gradients
from ops.test_conformance import each

from plait.np.rules.declaring import NUMPY_OPERATORS

ALL = list(NUMPY_OPERATORS.values())
DIFFERENTIABLE = [operator for operator in ALL if operator.true_gradient]


@each(ALL)
def test_kernel_agrees_with_reference(operator, rng):
    conformance.test_operator_declares_samples_and_a_docstring(operator)
    conformance.check_against_reference(operator, rng)
    if operator.takes_out:
        conformance.test_out_receives_the_result(operator, rng)


@each(DIFFERENTIABLE)
def test_gradients_match_finite_differences(operator, rng):
    gradients.check_operator(operator, rng, ranges=1)
    gradients.test_second_order_is_right_or_refused_by_name(operator, rng)
