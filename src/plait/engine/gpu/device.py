"""An open GPU: its driver, streams and memory."""

import atexit
import itertools
import threading
import time
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from plait import _core
from plait.engine._context import Context, gpu
from plait.engine._errors import DeviceError
from plait.engine._settings import settings
from plait.engine.gpu.blocks import Block, Pool
from plait.engine.gpu.driver import Driver
from plait.engine.gpu.shortage import Line
from plait.engine.gpu.signals import Verdict
from plait.engine.gpu.streams import Allocation, Stream

COMPUTE_STREAMS = 4


class Device:
    def __init__(self, context: Context, driver: Driver, simulated: bool) -> None:
        self.context, self.driver, self.simulated = context, driver, simulated
        self.name = f"simulated {context}" if simulated else str(context)
        self.pool = Pool(driver, settings.backlog_bytes)
        self.line = Line()
        self.compute = [Stream(driver, f"{self.name} stream {n}") for n in range(COMPUTE_STREAMS)]
        self.copy_in = Stream(driver, f"{self.name} copy in")
        self.copy_out = Stream(driver, f"{self.name} copy out")
        self.failure: _core.Failure | None = None
        """Set by a fault, after which nothing on the device can be run or read."""
        self._turns = itertools.cycle(self.compute)
        self._borrowed: WeakKeyDictionary[Allocation, range] = WeakKeyDictionary()
        self._borrowing = threading.RLock()

    def choose_stream(self, blocks: Iterable[Block]) -> Stream:
        """A chain stays on its stream. A fork, or work with no past, takes the next in turn."""
        for block in blocks:
            mark = block.allocation.write if block.allocation else None
            if mark and mark.number == mark.stream.marks and mark.stream in self.compute:
                return mark.stream
        return next(self._turns)

    def borrow(self, addresses: range, owner: object) -> Block:
        """A block on another library's memory, after whose work that has ordered `copy_in`."""
        block = Block(self, len(addresses))
        buffer = self.driver.borrow(addresses.start, block.size, owner)
        allocation = block.allocation = Allocation(buffer, block.size)
        # Work on an earlier loan of this memory can outlast its array, and keeps its allocation.
        with self._borrowing:
            earlier = [
                each
                for each, other in self._borrowed.items()
                if other.start < addresses.stop and addresses.start < other.stop
            ]
            self._borrowed[allocation] = addresses
        self.copy_in.follow([], earlier)
        self.copy_in.mark([], [allocation], lambda fault: None, None)  # the next task finds a fault
        return block


_devices: dict[Context, Device] = {}
_opening = threading.RLock()
_inherited: list[Device] = []
"""A parent process's devices. They are kept, because freeing their memory would call the driver."""


def num_gpus() -> int:
    """How many GPUs this process can use. If it is 0, `plait doctor` says why."""
    if _inherited:
        return 0
    if settings.simulated_gpus:
        return settings.simulated_gpus
    from plait.engine.gpu.probe import count_devices

    return count_devices()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The bytes that are free on a GPU, and all that it has. Cached memory is not free."""
    device = open_device(gpu(device_id))
    assert device is not None
    return device.driver.memory_info()


def empty_cache(context: Context) -> None:
    if device := _devices.get(context):
        device.pool.trim(wholly=True)
        device.driver.release_unused()


def open_device(context: Context) -> Device | None:
    """The GPU that `context` names, or None for the host. Raises if it cannot be used."""
    if context.device_type != "gpu":
        return None
    if context not in _devices:
        _check_not_forked(context)
        with _opening:
            if context not in _devices:
                _devices[context] = Device(
                    context, _open_driver(context), bool(settings.simulated_gpus)
                )
    return _devices[context]


def _open_driver(context: Context) -> Driver:
    """The imports wait until now, so that a program that uses no GPU pays nothing for them."""
    if count := settings.simulated_gpus:
        from plait.engine.gpu.simulator.driver import SimulatedDriver

        if context.device_id >= count:
            raise DeviceError(
                f"{context} cannot be used: PLAIT_SIMULATE_GPUS={count} simulates only "
                f"gpu(0) to gpu({count - 1})"
            )
        return SimulatedDriver(f"simulated {context}")

    from plait.engine.gpu.cuda import CudaDriver
    from plait.engine.gpu.probe import open_cupy

    driver = CudaDriver(open_cupy(context.device_id), context.device_id)
    atexit.register(_core.drain)  # registered after CuPy's exit hooks, so it runs before them
    return driver


def _check_not_forked(context: Context) -> None:
    if _inherited:
        raise DeviceError(
            f"{context} cannot be used: this process was forked after its parent had used a GPU, "
            "which CUDA does not survive. Start it with multiprocessing's 'spawn' method"
        )


def disown_devices() -> None:
    """In a forked child. Cached plans go too, so that a call on a GPU is checked again."""
    if _devices:
        _inherited.extend(_devices.values())
        _devices.clear()
        _core.forget_plans()


def new_block(context: Context, size: int) -> Block:
    return Block(_devices[context], size)


def wait_for_blocks(
    blocks: Sequence[Block], readers_too: bool, timeout: float
) -> list[_core.Failure] | None:
    """Waits for the launched work on these. Returns its failures, or None if time ran out."""
    _check_not_forked(blocks[0].device.context)
    deadline = time.monotonic() + timeout
    verdicts = [block.verdict for block in blocks if block.verdict]
    signals = [signal for block in blocks for signal in block.awaited(readers_too)]
    if not all(signal.wait(deadline - time.monotonic()) for signal in signals):
        return None
    outcomes: list[Verdict | Device] = [*verdicts, *(block.device for block in blocks)]
    return [outcome.failure for outcome in outcomes if outcome.failure is not None]
