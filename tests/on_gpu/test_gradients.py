"""Every operator's gradient on a GPU."""

from on_gpu import samples
from ops.test_conformance import each
from ops.test_gradients import check_operator
from recorded.edges.test_edges import test_values_and_gradients_match_the_recording  # noqa: F401


@each([operator for operator in samples.ALL.values() if operator.true_gradient])
def test_gradient_matches_finite_differences(operator, rng):
    check_operator(operator, rng, ranges=1)
