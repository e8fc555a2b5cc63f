import pickle

import numpy as np
import pytest
from gpus import simulated_gpus
from serialization.layout import SAMPLES, described
from support import failing

import plait as mx
from plait import nd
from plait.ops.core.dtypes import DTYPES


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_bit_survives(dtype, protocol, rng):
    noise = rng.integers(0, 2 if dtype.kind == "b" else 256, 2048, "u1").view(dtype)
    values = [noise.reshape(2, -1), noise[:1].reshape(()), noise[:0].reshape(3, 0)]
    arrays = [nd.array(each, dtype=dtype) for each in values]
    assert described(pickle.loads(pickle.dumps(arrays, protocol))) == described(values)


def test_an_array_does_not_share_the_buffer_that_it_came_from():
    buffers = []
    data = pickle.dumps(nd.arange(4)[1:3], 5, buffer_callback=buffers.append)
    loaded = pickle.loads(data, buffers=buffers)
    np.asarray(buffers[0]).fill(0)
    assert loaded.tolist() == [1, 2]


def test_an_array_on_a_gpu_returns_on_the_host():
    with simulated_gpus():
        loaded = pickle.loads(pickle.dumps(nd.arange(2, ctx=mx.gpu(1))))
    assert (loaded.context, loaded.tolist()) == (mx.cpu(), [0, 1])


def test_a_failed_array_is_not_pickled():
    with pytest.raises(IndexError, match="index 9"):
        pickle.dumps(failing())


def test_a_pickle_of_the_first_release_loads():
    arrays, context = pickle.loads((SAMPLES / "plait_0.1.pickle").read_bytes())
    assert described(arrays) == described(nd.load(SAMPLES / "dtypes.nd"))
    assert context is mx.gpu(1)


def test_the_way_in_for_mxnets_pickles_serves_nothing_else():
    with pytest.raises(TypeError, match=r"Make an array with nd\.array"):
        nd.NDArray([1, 2])
    with pytest.raises(ValueError, match="being unpickled"):
        nd.ones(1).__setstate__({"handle": b""})
