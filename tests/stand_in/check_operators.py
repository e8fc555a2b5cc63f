"""Every operator's samples, with the real kernels. test_stand_in.py runs these on the stand-in."""

from contextlib import suppress

import pytest
from on_gpu import samples

import plait as mx

from .sampled import NeedsCupy, without_cupy


@pytest.mark.parametrize("name", samples.ALL)
def test_kernel(name, rng):
    """A large strided array would take ten seconds, since each element is a range of its own."""
    operator, layouts = samples.ALL[name], (samples.contiguous, samples.strided)
    with mx.gpu(), without_cupy():
        for sample in operator.samples():
            with suppress(NeedsCupy):
                samples.check(
                    operator, sample, rng, layouts[: 1 if samples.is_large(sample) else 2]
                )
