"""The standard library's ThreadPoolExecutor. A pool of one thread keeps the order by itself."""

from concurrent.futures import ThreadPoolExecutor

from workloads import CLOSURES, nothing

from_numpy = to_numpy = nothing
one_at_a_time = ThreadPoolExecutor(1)


def closures():
    for _ in range(CLOSURES):
        last = one_at_a_time.submit(nothing)
    last.result()
    return []
