"""Pooling over small windows. `kernels/pooling.cu` has the kernels."""

import math
import struct

from plait.ops.backends.gpu import windows
from plait.ops.backends.gpu.commands import MAX_THREADS, Argument, CommandSteps, blocks_for
from plait.ops.backends.gpu.sources import kernel, type_name
from plait.ops.backends.gpu.windows import images_of, suits_direct_kernels
from plait.ops.core.dtypes import int32
from plait.ops.core.pooling import PoolingSteps, lowest_finite
from plait.ops.core.specs import Spec
from plait.ops.core.windows import Window


class DirectPoolingSteps(CommandSteps, PoolingSteps):
    def max_pool(self, window: Window, data: Spec, out: Spec) -> None:
        if suits_direct_kernels(window, data, out):
            floor = struct.pack("<d", lowest_finite(data.dtype))
            self._launch_pooling("maxima", window, data, out, [floor])
        else:
            super().max_pool(window, data, out)

    def pool(
        self, window: Window, kind: str, values: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        if suits_direct_kernels(window, values, maxima_of or values, out):
            self._add_up("sums", window, kind, values, maxima_of, out)
        else:
            super().pool(window, kind, values, maxima_of, out)

    def unpool(
        self, window: Window, kind: str, head: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        if suits_direct_kernels(window, head, maxima_of or head, out):
            self._add_up("shares", window, kind, head, maxima_of, out)
        else:
            super().unpool(window, kind, head, maxima_of, out)

    def _add_up(
        self, name: str, window: Window, kind: str, terms: Spec, maxima_of: Spec | None, out: Spec
    ) -> None:
        counted = {"avg": windows.spatial(window.pad, 0), "avg_inside": (0,) * windows.AXES}
        margins = windows.ints(*counted.get(kind, (-1,) * windows.AXES), 0)  # with padding
        if maxima_of is None:
            self._launch_pooling(name, window, terms, out, [*images_of(None), margins])
            return
        per_plane = math.prod(window.output_size)
        for planes in self.tiles(out.shape[:2], self.min_tile_size // per_plane):
            winners = self.scratch((*planes.shape, *window.output_size), int32)
            self._launch_pooling("winners", window, planes.of(maxima_of), winners)
            weights = [*images_of(winners), margins]
            self._launch_pooling(name, window, planes.of(terms), planes.of(out), weights)

    def _launch_pooling(
        self, name: str, window: Window, source: Spec, out: Spec, *settings: Argument
    ) -> None:
        assert out.is_contiguous
        self.launch(
            kernel(f"pooling::{name}<{type_name(source.dtype)}>"),
            blocks_for(out.size),
            MAX_THREADS,
            *(windows.window_of(window), windows.extent_of(out.shape), images_of(source)),
            *settings,
            out,
        )
