"""The CuPy driver, against a fake that enforces CUDA's rules and has only CuPy's names."""

import gc
import inspect
from types import SimpleNamespace

import cupy
import numpy as np
import pytest
from fake_cupy import CUDADriverError, CUDARuntimeError, Machine
from plait.engine.gpu.cuda import Buffer, CudaDriver
from plait.engine.gpu.driver import DeviceFault, Driver
from real_cupy import find, parameters
from support import DEADLINE, in_thread

from plait.engine._errors import DeviceError


@pytest.fixture
def machine():
    return Machine()


@pytest.fixture
def driver(machine):
    """Of device 1, while device 0 is current."""
    return CudaDriver(machine.cupy, 1)


def members(namespace, prefix=""):
    for name, member in vars(namespace).items():
        if isinstance(member, SimpleNamespace):
            yield from members(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member
        if isinstance(member, type):
            methods = (item for item in vars(member).items() if not item[0].startswith("_"))
            yield from ((f"{prefix}{name}.{key}", method) for key, method in methods)


FAKES = dict(members(Machine().cupy))


@pytest.mark.parametrize("name", FAKES)
def test_the_fake_has_only_what_cupy_has(name):
    fake, real = FAKES[name], find(name)
    if name == "ndarray":  # its own signature is that of a subclassing helper
        assert "__init__(shape, dtype=float, memptr=None, strides=None," in real.__doc__
        assert parameters(fake) == ["shape", "dtype", "memptr", "strides"]
    elif callable(fake):
        taken = parameters(fake)
        assert parameters(real)[: len(taken)] == taken
    elif isinstance(fake, int):
        assert fake == real


def test_it_has_every_method_of_the_interface():
    for name, method in inspect.getmembers(Driver, inspect.isfunction):
        if not name.startswith("_"):
            assert parameters(getattr(CudaDriver, name)) == parameters(method), name


def test_work_runs_with_its_device_and_stream_current_and_restores_the_callers(machine, driver):
    def where():
        return machine.current.device, machine.current.stream

    stream, seen = driver.new_stream(), []
    driver.launch(stream, lambda: seen.append(where()), [], [])
    seen.append(driver.call(stream, where, [], []))
    seen.append(in_thread(driver.call, stream, where, [], []).result(DEADLINE))
    assert seen == [(1, stream)] * 3
    with pytest.raises(ZeroDivisionError):
        driver.call(stream, lambda: 1 / 0, [], [])
    assert where() == (0, None)


def test_a_stream_can_wait_for_another_devices_event(machine, driver):
    other = CudaDriver(machine.cupy, 0)
    theirs, ours = other.new_stream(), driver.new_stream()
    event = other.record(theirs)
    driver.wait(ours, event)
    other.synchronize(event)
    assert (event._stream, ours._waits) == (theirs, [event])


def test_bytes_go_up_across_and_down(machine, driver):
    other = CudaDriver(machine.cupy, 0)
    source, out = driver.allocate_pinned(10), other.allocate_pinned(4)
    source[:] = range(10)
    here, there = driver.allocate(16), other.allocate(6)
    driver.upload(driver.new_stream(), source, here, 6)
    other.copy_from_peer(other.new_stream(), here, 8, there, 6)
    other.download(other.new_stream(), there, 2, out)
    assert out.tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("size", [0, 1, 513])
def test_pinned_memory_has_the_size_asked_for(driver, size):
    memory = driver.allocate_pinned(size)
    assert (memory.shape, memory.dtype, memory.flags.writeable) == ((size,), np.uint8, True)


def test_a_block_is_not_reused_until_it_is_freed(driver):
    address = driver.address(driver.allocate(64))
    gc.collect()
    assert driver.address(driver.allocate(64)) != address


def test_a_freed_block_is_reused_whichever_stream_is_current(driver):
    first, second = driver.new_stream(), driver.new_stream()
    buffer = driver.call(first, lambda: driver.allocate(64), [], [])
    address = driver.address(buffer)
    driver.recycle(first, buffer)
    driver.free(buffer)
    assert driver.address(driver.call(second, lambda: driver.allocate(64), [], [])) == address


def test_a_view_keeps_its_block(driver):
    buffer = driver.allocate(64)
    address, view = driver.address(buffer), driver.view(buffer, 8, (2,), (4,), np.dtype("f4"))
    driver.free(buffer)
    assert driver.address(driver.allocate(64)) != address
    del view
    assert driver.address(driver.allocate(64)) == address


@pytest.mark.parametrize(
    ("offset", "shape", "strides"),
    [(0, (), ()), (8, (2, 3), (12, 4)), (60, (16,), (-4,)), (4, (5, 2), (0, 8)), (64, (0,), (4,))],
)
def test_the_real_cupy_makes_the_view_that_is_asked_for(driver, offset, shape, strides):
    address = 2**20  # made up, and never read
    memory = cupy.cuda.UnownedMemory(address, 64, None, 1)
    buffer, driver.xp = Buffer(cupy.cuda.MemoryPointer(memory, 0), address, 1), cupy
    view = driver.view(buffer, offset, shape, strides, np.dtype("f4"))
    assert (view.shape, view.strides, view.dtype) == (shape, strides, np.float32)
    assert (view.data.ptr, view.data.device_id, view.data.mem) == (address + offset, 1, memory)


def test_a_full_card_is_a_memory_error(machine, driver):
    with pytest.raises(MemoryError):
        driver.allocate(machine.spare_bytes + 1)


def test_running_out_of_pinned_memory_is_a_memory_error(machine, driver):
    machine.status = 2
    with pytest.raises(MemoryError, match=r"gpu\(1\)"):
        driver.allocate_pinned(8)


def test_a_device_that_cannot_be_opened_says_so(machine):
    machine.status = 46
    with pytest.raises(DeviceError, match=r"^gpu\(1\) cannot be used: .*status 46.*nvidia-smi"):
        CudaDriver(machine.cupy, 1)


def test_after_a_fault_every_call_to_cuda_reports_it(machine, driver):
    stream, buffer, host = driver.new_stream(), driver.allocate(8), driver.allocate_pinned(8)
    event = driver.record(stream)
    machine.status = 700
    for call in (
        driver.new_stream,
        lambda: driver.record(stream),
        lambda: driver.wait(stream, event),
        lambda: driver.synchronize(event),
        lambda: driver.allocate(8),
        lambda: driver.allocate_pinned(8),
        lambda: driver.upload(stream, host, buffer, 0),
        lambda: driver.download(stream, buffer, 0, host),
        lambda: driver.copy_from_peer(stream, buffer, 0, buffer, 8),
    ):
        with pytest.raises(DeviceFault, match="illegal memory access"):
            call()
    driver.free(buffer)


def launch_raising(driver, stream, error):
    def work():
        raise error

    driver.launch(stream, work, [], [])


@pytest.mark.parametrize("kind", [CUDARuntimeError, CUDADriverError])
@pytest.mark.parametrize("status", [700, 710, 716, 719])
def test_an_error_that_poisons_the_context_is_a_fault(driver, kind, status):
    with pytest.raises(DeviceFault, match=f"CUDA error {status}"):
        launch_raising(driver, driver.new_stream(), kind(status))


@pytest.mark.parametrize("error", [CUDADriverError(701), CUDARuntimeError(1), RuntimeError("mine")])
def test_other_errors_pass_through(driver, error):
    with pytest.raises(RuntimeError) as caught:
        launch_raising(driver, driver.new_stream(), error)
    assert caught.value is error


def test_a_fault_is_recognised_behind_a_librarys_own_error(machine, driver):
    stream = driver.new_stream()
    machine.status = 710
    with pytest.raises(DeviceFault, match="assertion"):
        launch_raising(driver, stream, RuntimeError("CUBLAS_STATUS_EXECUTION_FAILED"))


def test_the_real_cupy_gives_statuses_as_the_driver_expects():
    assert cupy.cuda.runtime.CUDARuntimeError(700).status == 700
    assert issubclass(cupy.cuda.runtime.CUDARuntimeError, RuntimeError)
    assert issubclass(cupy.cuda.driver.CUDADriverError, RuntimeError)


def test_freed_memory_counts_as_free_once_it_is_released(driver):
    free, total = driver.memory_info()
    driver.free(driver.allocate(512))
    assert driver.memory_info() == (free - 512, total)
    driver.release_unused()
    assert driver.memory_info() == (free, total)
