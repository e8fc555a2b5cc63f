"""Sharing host memory with NumPy, and what DLPack does alike on every device."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from checks import DTYPES, assert_holds, numbered, raises
from support import DEADLINE, Gate, failing, in_thread, run_script, until_a_thread_waits

import plait as mx
from plait import _core, autograd, engine, nd
from plait.arrays._dlpack import IS_COPY, Tensor

EXPORTS = {
    "__dlpack__": lambda x: x.__dlpack__(),
    "for_read": nd.to_dlpack_for_read,
    "for_write": lambda x: x.to_dlpack_for_write(),
}


def described(capsule):
    return Tensor(*_core.read_capsule(capsule))


def shared(x):
    return np.asarray(x, copy=False)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3), (700,)])
def test_values_go_both_ways(rng, dtype, shape):
    host = np.asarray(rng.integers(0, 2, shape)).astype(dtype)
    x = nd.from_dlpack(host)
    assert_holds(x, host)
    for export in (np.from_dlpack, shared):
        np.testing.assert_array_equal(export(x.copy()), host, strict=True)


def test_an_export_shares_and_a_plain_conversion_does_not():
    x = nd.zeros((2, 3))
    row, whole, snapshot = np.from_dlpack(x[1]), shared(x), np.asarray(x)
    x += 1
    x.wait_to_read()
    assert (row.sum(), whole.sum(), snapshot.sum()) == (3, 6, 0)
    whole[0] = 5
    assert_holds(x, [[5] * 3, [1] * 3])


@pytest.mark.parametrize("select", [np.s_[:], np.s_[::-1, 1::2], np.s_[None, :, 2]])
def test_an_import_shares_whatever_the_strides(select):
    host = np.arange(24.0).reshape(4, 6)
    expected = host.copy()
    expected[select].T[...] *= 2
    x = nd.from_dlpack(host[select].T, copy=False)
    x *= 2
    x.wait_to_read()
    np.testing.assert_array_equal(host, expected)
    assert shared(x).strides[0] == host[select].T.strides[0]


def test_negative_strides_go_out_only_on_request():
    host = np.arange(3.0)[::-1]
    x = nd.from_dlpack(host)
    assert described(x.__dlpack__()).strides == (1,)
    assert described(x.__dlpack__(copy=False))[:3] == (host.ctypes.data, (3,), (-1,))


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_an_export_waits_for_writers_and_raises_their_failure(context, export):
    x = nd.ones(2)
    with Gate(writes=[x]):
        x += 1
        capsule = in_thread(export, x)
        until_a_thread_waits()
    assert_holds(nd.from_dlpack(capsule.result(DEADLINE)), [2, 2])
    with raises(IndexError, "gather_nd"):
        export(failing())


def test_only_an_export_for_reading_passes_readers():
    x = nd.ones(2)
    for export in (EXPORTS["__dlpack__"], EXPORTS["for_write"], shared):
        with Gate(reads=[x]):
            x.to_dlpack_for_read()
            exporting = in_thread(export, x)
            until_a_thread_waits()
        exporting.result(DEADLINE)


def test_an_array_that_missed_a_write_goes_out_once_that_is_raised():
    x = nd.ones(1)
    x += failing()
    with pytest.raises(IndexError):
        shared(x)
    assert shared(x).tolist() == [1]


def test_work_on_another_part_of_the_storage_does_not_hold_up_an_export():
    x = nd.ones((2, 3))
    with Gate(writes=[x[0]]):
        assert in_thread(shared, x[1]).result(DEADLINE).tolist() == [1, 1, 1]


def test_an_uninitialised_array_can_be_filled_from_outside():
    x = nd.empty(5000)
    shared(x)[:] = 3
    assert x.sum().item() == 15000


@pytest.mark.parametrize("export", [np.from_dlpack, shared, EXPORTS["__dlpack__"]])
def test_the_pool_has_exported_memory_back_only_when_the_consumer_is_done(export):
    def in_use():
        nd.waitall()
        return engine.stats()["bytes_in_use"]

    gc.collect()
    before = in_use()
    held = export(nd.ones(2**14))
    assert in_use() >= before + 2**16
    del held
    assert in_use() <= before


def test_an_import_keeps_its_producer_for_views_and_for_queued_work():
    host = np.ones(4)
    producer = weakref.ref(host)
    view = nd.from_dlpack(host)[1:]
    with Gate(writes=[view]):
        total = view.sum()
        del host, view
        assert producer() is not None
    assert total.item() == 3
    nd.waitall()
    assert producer() is None


def test_a_consumer_may_let_go_without_the_gil_or_at_exit():
    api = ctypes.pythonapi
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    rename = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
    capsule = nd.ones(2**14).__dlpack__(max_version=(1, 0))
    managed = pointer_of(("PyCapsule_GetPointer", api))(capsule, b"dltensor_versioned")
    rename(("PyCapsule_SetName", api))(capsule, None)
    nd.waitall()
    before = engine.stats()["bytes_in_use"]
    deleter = ctypes.c_void_p.from_address(managed + 16).value
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(deleter)(managed)  # this kind of call drops the GIL
    nd.waitall()
    assert engine.stats()["bytes_in_use"] <= before - 2**16
    kept = "x = nd.from_dlpack(np.ones(9)); y, z = np.from_dlpack(x), x.__dlpack__(); x += 1"
    assert run_script(kept).stderr == ""


@pytest.mark.parametrize("route", [lambda x: x, *EXPORTS.values()])
def test_our_own_memory_comes_back_as_the_same_storage(context, route):
    x = nd.zeros((2, 3))
    row = nd.from_dlpack(route(x[1]))
    assert (row.context, row._storage) == (context, x._storage)
    with Gate(writes=[x]):
        x += 1
        row *= 5
    assert_holds(x, [[1] * 3, [5] * 3])


def test_memory_that_comes_in_twice_is_one_storage_even_if_only_a_task_has_it():
    host = np.zeros(4, "float32")
    first = nd.from_dlpack(host)
    with Gate(writes=[first]):
        first += 1
        del first
        second = nd.from_dlpack(host[2:]) * 3
        bits = nd.from_dlpack(host.view("int32")) + 0
    assert_holds(second, [3, 3])
    assert_holds(bits, np.ones(4, "float32").view("int32"))
    x = nd.ones(4)
    assert nd.from_dlpack(shared(x)[::2])._storage == x._storage


def test_memory_that_is_only_partly_in_another_array_is_copied_in_order():
    host = np.zeros(4)
    left = nd.from_dlpack(host[:3])
    with raises(BufferError, "overlaps"):
        nd.from_dlpack(host[2:], copy=False)
    with Gate(writes=[left]):
        left += 1
        importing = in_thread(nd.from_dlpack, host[2:])
        until_a_thread_waits()
    right = importing.result(DEADLINE)
    assert right.tolist() == [1, 0]
    assert not np.shares_memory(shared(right), host)
    assert np.shares_memory(shared(nd.from_dlpack(host[3:])), host)
    del left
    assert np.shares_memory(shared(nd.from_dlpack(host[2:])), host)


def read_only():
    host = np.arange(3.0)
    host.flags.writeable = False
    return host


def unaligned():
    host = np.zeros(25, "u1")[1:].view("f8")
    host[:] = [1, 2, 3]
    return host


def reshaped_view(shape, strides):
    return np.lib.stride_tricks.as_strided(np.arange(4.0), shape, strides)


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        (read_only(), "read-only"),
        (unaligned(), "not aligned"),
        (reshaped_view((2, 4), (0, 8)), "may overlap"),
        (reshaped_view((3, 2), (8, 8)), "may overlap"),
    ],
)
def test_memory_that_cannot_be_shared_is_copied_or_refused(host, reason):
    before = host.copy()
    with raises(BufferError, "from_dlpack", reason):
        nd.from_dlpack(host, copy=False)
    x = nd.from_dlpack(host)
    x += 1
    assert_holds(x, before + 1)
    np.testing.assert_array_equal(host, before)


def test_a_copy_is_taken_at_the_call_and_says_so(context):
    host = np.ones(2, "float32")
    x = nd.from_dlpack(host, device=context, copy=True)
    host[:] = 0
    capsule = x.__dlpack__(max_version=(1, 3), copy=True)
    assert described(capsule).flags == IS_COPY
    twins = nd.from_dlpack(capsule), nd.from_dlpack(x, copy=True)
    x += 1
    for twin in twins:
        assert twin.context == context
        assert_holds(twin, [1, 1])


def test_the_capsule_is_of_the_version_that_the_consumer_knows():
    x = nd.ones(2)
    assert x.__dlpack_device__() == (1, 0)
    assert '"dltensor"' in repr(x.__dlpack__()) + repr(x.__dlpack__(max_version=(0, 8)))
    assert '"dltensor_versioned"' in repr(x.__dlpack__(max_version=(2, 0)))


def test_a_producer_from_before_versions_will_do():
    class Old:
        def __dlpack__(self, stream=None):
            return np.arange(2.0).__dlpack__()

        def __dlpack_device__(self):
            return 1, 0

    assert nd.from_dlpack(Old()).tolist() == [0, 1]


def test_a_capsule_works_once_and_a_refusal_does_not_use_it_up():
    capsule = nd.ones(2).to_dlpack_for_read()
    with raises(TypeError, "copy must be"):
        nd.from_dlpack(capsule, copy="no")
    nd.from_dlpack(capsule)
    with raises(ValueError, "has been used"):
        nd.from_dlpack(capsule)
    capsule = np.zeros(17, "uint8")[1:].view("float64").__dlpack__()  # which is not aligned
    with raises(BufferError, "from_dlpack"):
        nd.from_dlpack(capsule, copy=False)
    assert described(capsule).shape == (2,)
    with raises(BufferError, "no bfloat16"):
        described(capsule)._replace(code=4, bits=16).as_spec()


def test_an_export_leaves_autograd_alone_and_an_import_is_detached():
    x, host = numbered(3)
    x.attach_grad()
    with autograd.record():
        y = x * x
        shared(y), np.from_dlpack(x)
        z = y * nd.from_dlpack(x)
    z.backward()
    assert_holds(x.grad, 2 * host * host)


@pytest.mark.parametrize(
    ("call", "kind", "fragment"),
    [
        (lambda x: nd.from_dlpack([1]), TypeError, "not list"),
        (lambda x: nd.from_dlpack(np.ndarray), TypeError, "not type"),
        (lambda x: nd.from_dlpack(x, device="cpu"), TypeError, "a Context"),
        (lambda x: nd.from_dlpack(x, device=mx.cpu(1), copy=False), BufferError, "not cpu(1)"),
        (lambda x: nd.from_dlpack(np.zeros((1,) * 33)), ValueError, "32 axes"),
        (lambda x: nd.to_dlpack_for_read(np.ones(2)), TypeError, "a Plait array"),
        (lambda x: x.__dlpack__(stream=1), ValueError, "must be None"),
        (lambda x: x.__dlpack__(max_version=1), TypeError, "max_version"),
        (lambda x: x.__dlpack__(dl_device="cpu"), TypeError, "pair of integers"),
        (lambda x: x.__dlpack__(dl_device=(8, 0)), BufferError, "device type 8"),
        (lambda x: x.__dlpack__(copy=1), TypeError, "copy must be"),
        (lambda x: np.asarray(x, "int8", copy=False), ValueError, "without a copy"),
        (lambda x: engine.push(x.__dlpack__).result(DEADLINE), RuntimeError, "inside a task"),
    ],
)
def test_bad_arguments_are_refused(call, kind, fragment):
    with raises(kind, fragment):
        call(nd.ones(2))
