"""An operator's samples on the default GPU, against its reference on the CPU."""

from materialise import contiguous, mapped, with_values
from ops.test_conformance import assert_agree, run

import plait as mx
from plait import nd
from plait.ops.core.declaration import OPERATORS
from plait.ops.core.samples import Data, Indices
from plait.ops.dispatch.binding import bind


def check_samples(name, rng, dtypes=None, use_reference=False):
    """With `dtypes`, only the samples whose first array has one, since each costs compilations."""
    operator = OPERATORS[name]
    on_gpu = bind(operator, nd.NDArray, use_reference=use_reference)
    reference = bind(operator, nd.NDArray, use_reference=True)
    samples = [each for each in operator.samples() if not dtypes or _dtype_of(each) in dtypes]
    assert samples
    for sample in samples:
        values = with_values(sample, rng)
        found = run(on_gpu, values, contiguous)
        assert all(each.context == mx.current_context() for each in found)
        with mx.cpu():
            expected = run(reference, values, contiguous)
        found = [each.as_in_context(mx.cpu()) for each in found]
        assert_agree(operator, found, expected, f"{name}, {sample}")


def _dtype_of(sample):
    dtypes = []
    mapped(sample, Data | Indices, lambda array: dtypes.append(array.dtype.name))
    return dtypes[0]
