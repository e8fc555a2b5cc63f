"""The size of a launch. The kernels loop over the work that their grid does not cover."""

MOST_THREADS = 256
"""In a block. The kernels declare the same bound."""

MOST_BLOCKS = 2**16
"""Many times what any device runs at once, and few enough for 32-bit indices not to overflow."""


def blocks_for(items: int, per_block: int = MOST_THREADS) -> int:
    """The grid for `items`, of which each block takes `per_block` at a time."""
    assert items > 0, "the driver refuses an empty grid"
    return min(-(-items // per_block), MOST_BLOCKS)
