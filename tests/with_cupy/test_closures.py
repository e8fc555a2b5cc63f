"""Closures on the real CuPy. The stand-in's race checker fails a test with unordered work."""

from concurrent.futures import Future
from contextlib import nullcontext

import numpy as np
import pytest
from checks import assert_holds, raises
from support import DEADLINE, in_thread

import plait as mx
from plait import engine, nd
from plait.engine._errors import DebugError
from plait.engine.gpu.device import open_device

pytestmark = pytest.mark.cupy


def run(function, reads=(), writes=(), **options):
    return engine.push(function, reads, writes, **options).result(DEADLINE)


def double(view):
    view *= 2


@pytest.fixture(params=["threaded", "sync", "debug"])
def any_mode(request):
    with nullcontext() if request.param == "threaded" else getattr(engine, request.param)():
        yield


def test_a_closure_has_cupys_arrays_with_its_device_and_a_stream_of_ours(cupy, on_gpu, any_mode):
    def look(view):
        assert type(view) is cupy.ndarray
        return view.device.id, cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr

    *devices, stream = run(look, [nd.ones(4)])
    assert devices == [1, 1]
    assert stream in open_device(on_gpu).native.compute_streams


@pytest.mark.parametrize(
    "key", [..., 1, np.s_[1, 2:3], np.s_[::-1, 1::2], np.s_[:0], np.s_[2:, 4:]]
)
def test_a_view_has_the_arrays_own_elements(key, any_mode):
    host = np.arange(12, dtype="float32").reshape(3, 4)
    x = mx.np.array(host)
    part = x[key]
    np.testing.assert_array_equal(run(lambda view: view.get(), [part]), host[key], strict=True)
    run(lambda view: view.fill(-1), writes=[part])
    host[key] = -1
    np.testing.assert_array_equal(x.asnumpy(), host)


def test_an_array_with_no_axes_is_a_view_too(any_mode):
    x = mx.np.ones(3, "float32")
    run(double, writes=[x[1:2].reshape(())])
    assert x.tolist() == [1, 2, 1]


def test_closures_and_operators_are_ordered_across_streams(cupy):
    x, total = nd.ones(64), nd.zeros(64)
    for _ in range(6):
        forks = [x + 1, x + 2]
        engine.push(double, writes=[x])
        engine.push(lambda a, b, out: cupy.add(out, b - a, out=out), forks, [total])
        total += x
    assert_holds(total, [6 + 126] * 64)


def test_a_read_that_overlaps_a_write_sees_the_old_values(any_mode):
    def shift(before, after):
        after.fill(0)
        after += before

    x = nd.arange(6)
    run(shift, [x[:-1]], [x[1:]])
    assert_holds(x, [0, 0, 1, 2, 3, 4])


def test_cupy_sees_that_two_views_of_one_array_overlap(cupy):
    x = mx.np.arange(8)
    views = [x[:4], x[3:], x[4:], x[::-1], nd.arange(8)]
    found = run(lambda a, *rest: [cupy.may_share_memory(a, b) for b in rest], views)
    assert found == [True, False, True, False]


def test_a_returned_view_is_a_copy(any_mode):
    x = nd.arange(4)
    result = run(lambda view: {"tail": view[1:]}, [x])
    x[:] = 9
    x.wait_to_read()
    assert result["tail"].get().tolist() == [1, 2, 3]


@pytest.mark.parametrize("misdeed", ["none", "raises", "changes all three"])
def test_the_threads_device_stream_and_allocator_are_restored(cupy, misdeed):
    def state():
        streams = [cupy.cuda.get_current_stream(i).ptr for i in (0, 1)]
        return cupy.cuda.Device().id, streams, cupy.cuda.get_allocator()

    def closure(view):
        if misdeed == "raises":
            raise KeyError
        if misdeed != "none":
            cupy.cuda.Stream().use()
            cupy.cuda.Device(0).use()

    def push_on_this_thread():
        for device in (1, 0):
            cupy.cuda.Device(device).use()
            cupy.cuda.Stream().use()
        before = state()
        with engine.sync():
            try:
                run(closure, [nd.ones(1)])
            except KeyError:
                assert misdeed == "raises"
        assert state() == before

    in_thread(push_on_this_thread).result(DEADLINE)


def test_our_stream_is_current_again_after_a_block_on_another(cupy):
    def streams(view):
        ours = cupy.cuda.get_current_stream()
        with cupy.cuda.Stream():
            pass
        return ours.ptr, cupy.cuda.get_current_stream().ptr

    before, after = run(streams, [nd.ones(1)])
    assert before == after


def test_a_returned_future_holds_the_arrays_for_work_from_another_thread(cupy, any_mode):
    def start(view):
        stream = cupy.cuda.get_current_stream()

        def finish():
            with view.device, stream:
                double(view)
            return view

        return in_thread(finish)

    x = nd.ones(4) + 1
    future = engine.push(start, writes=[x])
    x += 1
    assert_holds(x, [5] * 4)
    assert future.result(DEADLINE).get().tolist() == [4] * 4


def test_a_returned_future_that_fails_fails_the_arrays():
    inner, x = Future(), nd.ones(4)
    engine.push(lambda view: inner, writes=[x])
    inner.set_exception(KeyError("late"))
    with pytest.raises(KeyError, match="late"):
        x.asnumpy()


def test_debug_mode_catches_a_write_to_a_read_a_kept_view_and_a_new_nan():
    kept = []
    with engine.debug():
        with raises(DebugError, "changed reads[0]"):
            run(double, [nd.ones(4)])
        with raises(DebugError, "kept a view of reads[0]"):
            run(lambda view: kept.append(view[1:]), [nd.ones(4)])
    with engine.debug(check_nan=True), raises(FloatingPointError, "NaN in writes[0]"):
        run(lambda view: view.fill(np.nan), writes=[nd.ones(4)])
