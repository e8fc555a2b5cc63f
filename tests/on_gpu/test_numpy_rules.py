"""The rules of `plait.np` on a GPU."""

from np.test_generated import ALL
from on_gpu.test_conformance import check, strided
from ops.test_conformance import each
from ops.test_gradients import check_operator
from plait.nd import NDArray

from plait.ops.dispatch.binding import bind


@each(ALL)
def test_kernel_reference_and_gradient(operator, rng):
    check(operator, rng, bind(operator, NDArray), (strided,), to_out=operator.takes_out)
    check(operator, rng, bind(operator, NDArray, use_reference=True), (strided,))
    if operator.true_gradient:
        check_operator(operator, rng, ranges=1)
