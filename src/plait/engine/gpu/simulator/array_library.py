"""The array library of a simulated GPU, which computes synchronously on the host."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from numpy.lib.array_utils import byte_bounds

from plait import _core
from plait.engine._views import Layout, View, array_at
from plait.engine.gpu.simulator import xp


class SimulatedLibrary:
    xp: Any = xp.xp

    def view(self, address: int, layout: Layout, owner: object) -> View:
        shape, strides, dtype, _ = layout
        return array_at(address, shape, strides, dtype, owner).view(xp.DeviceArray)

    @contextmanager
    def running(
        self,
        stream: _core.gpu.StreamAccess,
        reads: Sequence[View],
        writes: Sequence[View],
        may_block: bool = True,
    ) -> Iterator[None]:
        """Waits for the stream, and tells the race checker which memory the code may access."""
        touches = [
            (start, end - start, is_written)
            for views, is_written in ((reads, False), (writes, True))
            for start, end in (byte_bounds(view) for view in views if view.size)
        ]
        _core.simulator.touch(stream.handle, touches)
        with nullcontext() if may_block else xp.never_blocking():
            yield

    def empty_cache(self) -> None:
        pass
