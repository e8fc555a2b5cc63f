"""On a GPU too, a template makes the plan that the rule would have made."""

from materialise import contiguous
from on_gpu.samples import strided
from ops.dispatch.test_templates import PUBLIC, cases_of, check_against_the_rule
from ops.test_conformance import each
from plait.nd import NDArray

from plait.ops.dispatch.binding import bind


@each(PUBLIC)
def test_templates_agree_with_the_rule(operator, rng):
    cases = cases_of(operator, rng, 1, (contiguous, strided))
    check_against_the_rule(bind(operator, NDArray), cases)
