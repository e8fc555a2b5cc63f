"""The default context is gpu(1), while CuPy's current device stays 0, so a mix-up shows."""

import ctypes
import gc
import os

import pytest

import plait as mx


@pytest.fixture(scope="session")
def cupy():
    assert os.environ.get("PLAIT_STAND_IN_GPUS") == "2", "run these with `make test-cupy`"
    from with_cupy.loading import load_cupy

    return load_cupy()


@pytest.fixture(autouse=True)
def on_gpu(cupy):
    with mx.gpu(1) as context:
        yield context


@pytest.fixture
def room(on_gpu):
    """A function that leaves gpu(1) with that many bytes free, until the test ends."""
    set_capacity = ctypes.CDLL("libcuda.so.1").stand_in_set_capacity
    _, total = mx.context.gpu_memory_info(1)

    def leave(size):
        mx.nd.waitall()
        gc.collect()  # or an earlier test's garbage could make more room later
        on_gpu.empty_cache()
        free, now = mx.context.gpu_memory_info(1)
        set_capacity(1, ctypes.c_size_t(now - free + size))

    yield leave
    set_capacity(1, ctypes.c_size_t(total))
