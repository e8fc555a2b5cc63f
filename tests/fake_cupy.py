"""The little of CuPy that the driver and the probe use, on host memory, with CUDA's rules.

Every public name here is compared with the real CuPy. The state of the pretend machine is in
`Machine`, which is no part of that.
"""

import ctypes
import threading
from collections import defaultdict
from types import SimpleNamespace

import numpy as np


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class Current(threading.local):
    def __init__(self):
        self.devices = [0]
        self.streams = defaultdict(lambda: None)

    @property
    def device(self):
        return self.devices[-1]

    @property
    def stream(self):
        return self.streams[self.device]


class Machine:
    def __init__(self, devices=2, driver=13000, status=0):
        self.devices, self.driver = devices, driver
        self.status = status  # what every call fails with, unless it is 0
        self.current = Current()
        self.streams = {}
        self.owners = {}  # the device of each block, by its range of addresses
        self.spare_bytes = 2**20
        self.cupy = _cupy(self)

    def check(self):
        if self.status:
            raise CUDARuntimeError(self.status)

    def owner(self, address, size):
        """The device that has all of these bytes, or None if they are on the host."""
        inside = (d for r, d in self.owners.items() if address in r and address + size - 1 in r)
        return next(inside, None)


def _cupy(machine):
    current = machine.current

    class Device:
        def __init__(self, device=None):
            self._id = device

        def __enter__(self):
            current.devices.append(self._id)

        def __exit__(self, *args):
            current.devices.pop()

    class Stream:
        def __init__(self, null=False, non_blocking=False):
            machine.check()
            assert non_blocking, "this stream would be ordered with the default one"
            self.ptr, self._device, self._waits = len(machine.streams) + 1, current.device, []
            machine.streams[self.ptr] = self

        def use(self):
            assert current.device == self._device, "the stream is another device's"
            current.streams[self._device] = self

        def wait_event(self, event):
            machine.check()
            assert event._stream, "an event that was never recorded holds nothing back"
            self._waits.append(event)

    def get_current_stream():
        device = current.device
        return current.stream or SimpleNamespace(use=lambda: current.streams.pop(device))

    class Event:
        def __init__(self, block=False, disable_timing=False):
            machine.check()
            assert block, "waiting for this event would spin"
            assert disable_timing
            self._device, self._stream = current.device, None

        def record(self, stream=None):
            assert stream._device == self._device, "the event is another device's"
            self._stream = stream

        def synchronize(self):
            machine.check()

    class Lease:
        """As in CuPy, a block goes back to its free list when the last reference dies."""

        def __init__(self, block, free_list):
            self.block, self.free_list = block, free_list

        def __del__(self):
            self.free_list.append(self.block)

    class UnownedMemory:
        def __init__(self, ptr, size, owner, device_id=-1):
            assert machine.owner(ptr, size) == device_id, "the memory is another device's"
            self.block = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(ptr))
            self._owner = owner

    class MemoryPointer:
        def __init__(self, mem, offset):
            self._lease, self._offset, self.ptr = mem, offset, mem.block.ctypes.data + offset

        def __add__(self, offset):
            return MemoryPointer(self._lease, self._offset + offset)

    class MemoryPool:
        def __init__(self):
            self._free = defaultdict(list)

        def malloc(self, size):
            machine.check()
            free_list = self._free[current.device, current.stream, size]
            if not free_list:
                if size > machine.spare_bytes:
                    raise MemoryError
                machine.spare_bytes -= size
                free_list.append(np.zeros(size, np.uint8))
                start = free_list[0].ctypes.data
                machine.owners[range(start, start + size)] = current.device
            return MemoryPointer(Lease(free_list.pop(), free_list), 0)

        def free_all_blocks(self):
            for (device, _, size), free_list in self._free.items():
                if device == current.device:
                    machine.spare_bytes += size * len(free_list)
                    free_list.clear()

    class PinnedMemoryPool:
        def malloc(self, size):
            machine.check()
            return bytearray(-(-size // 512) * 512)

    class Array:
        def __init__(self, shape, dtype, memptr, strides):
            self._pointer = memptr
            self._values = np.ndarray(shape, dtype, memptr._lease.block, memptr._offset, strides)

    def copy(dst, src, size, stream, devices):
        machine.check()
        assert machine.streams[stream]._device == current.device
        assert (machine.owner(dst, size), machine.owner(src, size)) == devices
        ctypes.memmove(dst, src, size)

    def get_device_count():
        machine.check()
        return machine.devices

    def directions():
        return {1: (current.device, None), 2: (None, current.device)}

    card = {"name": b"Pretend 100", "totalGlobalMem": 80 * 2**30, "major": 9, "minor": 0}
    runtime = SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
        memcpyAsync=lambda dst, src, size, kind, stream: copy(
            dst, src, size, stream, directions()[kind]
        ),
        memcpyPeerAsync=lambda dst, dstDevice, src, srcDevice, size, stream: copy(
            dst, src, size, stream, (dstDevice, srcDevice)
        ),
        memGetInfo=lambda: (machine.spare_bytes, card["totalGlobalMem"]),
        streamQuery=lambda stream: machine.status,
        getDevice=lambda: current.device,
        getDeviceCount=get_device_count,
        getDeviceProperties=lambda device: card,
        driverGetVersion=lambda: machine.driver,
    )
    cuda = SimpleNamespace(
        Device=Device,
        Stream=Stream,
        Event=Event,
        get_current_stream=get_current_stream,
        MemoryPointer=MemoryPointer,
        UnownedMemory=UnownedMemory,
        MemoryPool=MemoryPool,
        PinnedMemoryPool=PinnedMemoryPool,
        runtime=runtime,
        driver=SimpleNamespace(CUDADriverError=CUDADriverError, get_build_version=lambda: 13020),
        nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
    )
    pool = MemoryPool()
    return SimpleNamespace(
        __version__="14.0.0", cuda=cuda, ndarray=Array, get_default_memory_pool=lambda: pool
    )
