"""Times several functions in alternating rounds, so that all meet the same noise."""

import time


def alternate(functions, rounds):
    """The seconds that each function took in each round, after one round to warm up."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, own in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [own[1:] for own in times]
