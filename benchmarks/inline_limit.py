"""Where it starts to pay to hand an operator to a worker: the evidence for INLINE_LIMIT_NS.

Prints the time for each operator, to completion, with everything inline, with everything queued,
and with the limit as it is.
"""

import math
import statistics
from functools import partial

from timing import alternate

from plait import _core, nd
from plait.engine._lifecycle import INLINE_LIMIT_NS

OPERATORS = 4_000
LIMITS = {"inline": math.inf, "queued": -1, "default": INLINE_LIMIT_NS}


def run(limit, arrays):
    _core.swap_inline_limit(limit)
    chains = list(arrays)
    for _ in range(OPERATORS // len(chains)):
        chains = [nd.tanh(x) for x in chains]
    nd.waitall()


def main():
    print(f"{'chains':>7}{'elements':>10}" + "".join(f"{name + ', µs':>13}" for name in LIMITS))
    for count in (1, 8):
        for size in (256, 1024, 2048, 4096, 8192, 16_384, 65_536):
            arrays = [nd.random.uniform(shape=size) for _ in range(count)]
            times = alternate([partial(run, limit, arrays) for limit in LIMITS.values()], 7)
            cells = (f"{1e6 * statistics.median(own) / OPERATORS:13.2f}" for own in times)
            print(f"{count:7}{size:10}" + "".join(cells))


if __name__ == "__main__":
    main()
