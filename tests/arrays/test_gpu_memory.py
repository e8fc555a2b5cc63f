"""Sharing the memory of simulated GPUs. tests/with_cupy has the same with a real producer."""

import gc
import weakref

import numpy as np
import pytest
from checks import assert_holds, raises
from gpus import simulated_gpus
from support import DEADLINE, in_thread, until

import plait as mx
from plait import _core, nd
from plait.arrays._dlpack import CUDA, EXTENSION, READ_ONLY, Tensor
from plait.engine.gpu import device
from plait.engine.gpu.simulator import stalled

GPU = mx.gpu(1)


@pytest.fixture(autouse=True)
def gpus():
    with simulated_gpus():
        yield


def capsule_of(owner, address, size, device_type, strides=(1,), flags=0):
    tensor = Tensor(address, (size,), strides, 2, 32, 1, device_type, 1, flags)
    return _core.make_capsule(tensor, owner, True)


class Producer:
    """Another library's array of sevens, which notes the streams that it is asked to order."""

    def __init__(self, **options):
        self.memory, self.options = np.full(4, 7, "float32"), options
        self.streams = []

    def __dlpack_device__(self):
        return EXTENSION, 1

    def __dlpack__(self, *, stream, max_version):
        self.streams.append(stream)
        return capsule_of(self, self.memory.ctypes.data, 4, EXTENSION, **self.options)


def test_an_import_gives_the_producer_a_stream_does_not_block_and_shares():
    producer = Producer()
    with stalled():
        x = nd.from_dlpack(producer, copy=False)
        x += 1
    assert x.context == GPU
    assert_holds(x, [8] * 4)
    assert producer.memory.tolist() == [8] * 4
    assert producer.streams == [device.open_device(GPU).native.import_stream]
    producer.memory.fill(2)
    again = nd.from_dlpack(producer)
    assert again._storage == x._storage
    assert_holds(again, [2] * 4)


def test_the_producer_lives_until_the_device_has_finished_with_its_memory():
    producer = Producer()
    alive = weakref.ref(producer)
    with stalled():
        y = nd.from_dlpack(producer) * 2
        del producer
        gc.collect()
        nd.ones(1, GPU)
        assert alive() is not None
    assert_holds(y, [14] * 4)

    def is_let_go():
        nd.waitall()
        return alive() is None

    until(is_let_go)


def test_a_second_import_follows_work_whose_array_is_gone():
    producer = Producer()
    with stalled():
        for _ in range(8):
            x = nd.from_dlpack(producer)
            x += 1
            del x
    nd.waitall()
    assert producer.memory.tolist() == [15] * 4


@pytest.mark.parametrize("options", [{"flags": READ_ONLY}, {"strides": (0,)}])
def test_memory_that_cannot_be_shared_is_copied_on_the_device(options):
    producer = Producer(**options)
    x = nd.from_dlpack(producer)
    x += 1
    assert x.context == GPU
    assert_holds(x, [8] * 4)
    assert producer.memory.tolist() == [7] * 4


def test_unaligned_memory_is_refused():
    memory = np.zeros(4, "float32")
    with raises(BufferError, "not aligned"):
        nd.from_dlpack(capsule_of(memory, memory.ctypes.data + 1, 2, EXTENSION))


def test_an_export_waits_for_the_device_and_keeps_its_memory_from_the_pool():
    with stalled():
        exporting = in_thread(nd.full(4, 3, GPU).__dlpack__)
        nd.zeros(4, GPU)
        assert not exporting.done()
    capsule = exporting.result(DEADLINE)
    for _ in range(8):
        nd.zeros(4, GPU).wait_to_read()
    assert_holds(nd.from_dlpack(capsule), [3] * 4)


def taken_to_host(x, copy=None):
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        return np.from_dlpack(x, device="cpu", copy=copy)
    return nd.from_dlpack(x.__dlpack__(dl_device=(1, 0), copy=copy))  # what later NumPys ask


def test_memory_changes_device_only_by_a_copy():
    x = nd.ones(2, GPU)
    assert taken_to_host(x).tolist() == [1, 1]
    assert nd.from_dlpack(Producer(), device=mx.cpu()).context == mx.cpu()
    assert nd.from_dlpack(nd.ones(2).__dlpack__(dl_device=(EXTENSION, 1))).context == GPU
    assert nd.from_dlpack(nd.ones((0, 2), GPU).__dlpack__()).context == GPU
    for refused in (
        lambda: taken_to_host(x, copy=False),
        lambda: np.asarray(x, copy=False),
        lambda: nd.from_dlpack(np.ones(2), device=GPU, copy=False),
    ):
        with raises(BufferError, "without a copy"):
            refused()


def test_array_copies_from_another_librarys_gpu_memory():
    producer = Producer()
    x, y = nd.array(producer, dtype="int8"), mx.np.asarray(producer)
    producer.memory.fill(0)
    assert (x.context, y.device) == (mx.cpu(), GPU)
    assert_holds(x, [7] * 4, "int8")
    assert y.tolist() == [7] * 4


def test_a_gpu_that_is_not_there_cannot_be_served():
    with raises(BufferError, "__dlpack__", "gpu(2) cannot be used"):
        nd.ones(2).__dlpack__(dl_device=(EXTENSION, 2))


def test_streams_are_checked():
    x = nd.ones(2, GPU)
    for stream in (None, -1, 1, 2, 0x7F00):
        assert_holds(nd.from_dlpack(x.__dlpack__(stream=stream)), [1, 1])
    for stream, kind in ((0, ValueError), (-2, ValueError), ("default", TypeError)):
        with raises(kind, "stream must be"):
            x.__dlpack__(stream=stream)


def test_a_simulated_gpu_never_passes_for_a_real_one():
    x = nd.ones(2, GPU)
    assert x.__dlpack_device__() == (EXTENSION, 1)
    assert not hasattr(x, "__cuda_array_interface__")
    assert not hasattr(nd.ones(2), "__cuda_array_interface__")
    with raises(BufferError, "device type 2"):
        nd.from_dlpack(capsule_of(x, 4096, 2, CUDA))
