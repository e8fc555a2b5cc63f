"""Sharing memory with the real CuPy, whose current device is not the one that has the arrays."""

import numpy as np
import pytest
from checks import DTYPES, assert_holds, raises

import plait as mx
from plait import nd

pytestmark = pytest.mark.cupy


@pytest.fixture(params=["default stream", "own stream"])
def sevens(cupy, request):
    """An array on device 1, which work on that device's current stream has yet to fill."""
    with cupy.cuda.Device(1):
        default = cupy.cuda.get_current_stream()
        stream = cupy.cuda.Stream(non_blocking=True) if "own" in request.param else default
        stream.use()
        array = cupy.empty(4, "float32")
        array.fill(7)
    assert cupy.cuda.Device().id == 0
    yield array
    assert cupy.cuda.Device().id == 0
    nd.waitall()
    with cupy.cuda.Device(1):
        default.use()


def test_an_import_waits_for_the_stream_of_the_arrays_own_device(sevens):
    x = nd.from_dlpack(sevens, copy=False)
    x += 1
    assert x.context == mx.gpu(1)
    assert_holds(x, [8] * 4)
    assert sevens.get().tolist() == [8] * 4


@pytest.mark.parametrize("ctx", [None, mx.cpu(), mx.gpu(0)])
def test_nd_array_copies_a_cupy_array_at_the_call(sevens, ctx):
    x = nd.array(sevens[::-1], ctx)
    with sevens.device:
        sevens.fill(0)
    assert x.context == (ctx or mx.gpu(1))
    assert_holds(x, [7] * 4)


def test_a_view_with_a_negative_stride_is_shared(cupy):
    source = cupy.asarray(np.arange(6, dtype="float32").reshape(2, 3))
    x = nd.from_dlpack(source[::-1, ::-2], copy=False)
    assert_holds(x, [[5, 3], [2, 0]])
    x[:] = 9
    x.wait_to_read()
    assert source.get().tolist() == [[9, 1, 9], [9, 4, 9]]


def test_nd_array_gives_float32_unless_told_otherwise(cupy):
    source = cupy.asarray(np.array([[1, -2]]))
    assert_holds(nd.array(source), [[1, -2]])
    assert_holds(nd.array(source, dtype="int8"), [[1, -2]], "int8")
    assert_holds(nd.array(cupy.empty((0, 3))), np.empty((0, 3), "float32"))
    with raises(TypeError, "would lose the imaginary part"):
        nd.array(cupy.empty(2, "complex64"))


@pytest.mark.parametrize("convert", [mx.np.array, mx.np.asarray])
def test_the_numpy_face_copies_a_cupy_array_and_keeps_its_dtype_and_device(cupy, convert):
    source = cupy.asarray(np.array([1, -2], "int16"))
    x, moved = convert(source), convert(source, "float64", device=mx.cpu())
    source.set(np.zeros(2, "int16"))
    assert (type(x), x.dtype, x.device, x.tolist()) == (mx.np.ndarray, "int16", mx.gpu(0), [1, -2])
    assert (moved.dtype, moved.device, moved.tolist()) == ("float64", mx.cpu(), [1, -2])
    with raises(ValueError, "copy=False"):
        convert(source, copy=False)


@pytest.mark.parametrize("protocol", ["asarray", "from_dlpack"])
def test_cupy_shares_an_array_once_it_is_computed(cupy, protocol):
    x = mx.np.arange(6, dtype="float32").reshape(2, 3) * 2
    with cupy.cuda.Device(1):
        shared = getattr(cupy, protocol)(x[:, 1:])
        assert shared.get().tolist() == [[2, 4], [8, 10]]
        shared.fill(1)
        cupy.cuda.get_current_stream().synchronize()
    assert x.tolist() == [[0, 1, 1], [6, 1, 1]]


@pytest.mark.parametrize("protocol", ["asarray", "from_dlpack"])
@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 2)])
def test_cupy_takes_an_empty_array(cupy, protocol, shape):
    shared = getattr(cupy, protocol)(nd.zeros(shape))
    assert (shared.shape, shared.dtype) == (shape, "float32")


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_goes_there_and_back_on_the_same_memory(cupy, dtype):
    x = nd.array([1, 0, 1], dtype=dtype)
    with cupy.cuda.Device(1):
        for shared in (cupy.asarray(x), cupy.from_dlpack(x)):
            assert shared.dtype == dtype
            back = nd.from_dlpack(shared)
            assert back._storage == x._storage
            assert_holds(back, [1, 0, 1], dtype)


def test_cupy_keeps_the_memory_of_an_array_that_is_gone(cupy):
    with cupy.cuda.Device(1):
        shared = cupy.asarray(nd.full(256, 3))
    nd.add_n(*[nd.zeros(256) for _ in range(8)]).wait_to_read()
    assert shared.get().tolist() == [3] * 256


def test_cupy_cannot_reuse_memory_that_our_work_still_reads(cupy):
    with cupy.cuda.Device(1):
        y = nd.from_dlpack(cupy.ones(256, "float32")) * 2
        cupy.zeros(256, "float32").get()
    assert_holds(y, [2] * 256)


def test_the_array_interface_describes_the_memory():
    x = nd.arange(4)[1:]
    described = x.__cuda_array_interface__
    address = described.pop("data")
    assert x.__dlpack_device__() == (2, 1)
    assert address == (x[1:].__cuda_array_interface__["data"][0] - 4, False)
    assert described == {
        "version": 3,
        "shape": (3,),
        "strides": (4,),
        "typestr": "<f4",
        "stream": None,
    }


@pytest.mark.parametrize("dl_device", [(2, 2), (2, -1), (12, 0), (13, 1), (3, 0), (7, 0)])
def test_a_device_that_cannot_be_served_is_a_buffer_error(dl_device):
    with raises(BufferError, "__dlpack__", f"device type {dl_device[0]}"):
        nd.ones(2).__dlpack__(dl_device=dl_device)


def test_resize_does_not_free_memory_that_cupy_has_the_address_of(cupy):
    x = mx.np.ones(4, device=mx.gpu(1))
    x.resize(6)
    with cupy.cuda.Device(1):
        shared = cupy.asarray(x)
        with raises(ValueError, "resize: another library may be using the array"):
            x.resize(2)
        x.shape = 2, 3
        assert shared.get().tolist() == [1, 1, 1, 1, 0, 0]
