"""Cuts an (outer, length, inner) array into tiles for blocks, as `kernels/tiles.cuh` describes.

The choice depends on the shape alone, never on the card, so all cards give the same bits.
"""

from typing import NamedTuple

from plait.ops.backends.gpu.arguments import divisor
from plait.ops.backends.gpu.commands import MAX_THREADS, Argument, blocks_for, words
from plait.ops.core.dtypes import int32, int64
from plait.ops.core.specs import Shape

WARP = 32
SLOTS = 16  # the elements that a thread has in each batch: `teams::kSlots`

BUSY_BLOCKS = 1024  # enough to keep any card busy
MIN_BATCHES = 2  # in a segment
MAX_SUMMARIES = 64  # for one thread to read, when a team joins the segments of its line


class Tiling(NamedTuple):
    blocks: int
    threads: int
    segments: int
    groups: int
    """How many tiles it takes to cover one segment of every line."""
    argument: Argument


def tiling_of(shape: Shape) -> Tiling:
    """For a shape with no size 0."""
    outer, length, inner = shape
    team, width = _team_and_width(length, inner)
    depth = min(outer, MAX_THREADS // (team * width))
    strips = ceil_div(inner, width)
    groups = ceil_div(outer, depth) * strips

    batches = ceil_div(length, team * SLOTS)
    wanted = max(min(BUSY_BLOCKS // groups, batches // MIN_BATCHES, team * MAX_SUMMARIES), 1)
    span = ceil_div(batches, wanted) * team * SLOTS
    segments = ceil_div(length, span)

    tiles = groups * segments
    fields = [
        words(*shape, depth, span, width, segments, strips, tiles, team),
        *(divisor(each, int64) for each in (segments, strips)),
        *(divisor(each, int32) for each in (team, width)),
    ]
    threads = ceil_div(depth * team * width, WARP) * WARP
    return Tiling(blocks_for(tiles, 1), threads, segments, groups, fields)


def _team_and_width(length: int, inner: int) -> tuple[int, int]:
    """How many threads share a line, and how many neighbouring lines a block takes."""
    members = ceil_div(length, SLOTS)
    if inner == 1:
        return min(next_power_of_two(members), MAX_THREADS), 1
    if inner < 2 * WARP:  # a second strip would be mostly empty
        return min(members, MAX_THREADS // inner), inner
    team = min(members, MAX_THREADS // WARP)
    return team, min(inner, MAX_THREADS // team // WARP * WARP)


def ceil_div(dividend: int, by: int) -> int:
    return -(-dividend // by)


def next_power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
