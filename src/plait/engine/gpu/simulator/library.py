"""A simulated GPU's stand-in for CuPy computes on the host, at once."""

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
        """The stream must first catch up. The race checker is told what the code may touch."""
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
