"""One library in a process of its own. It answers each request of `contest.py` in JSON.

Its arguments name a suite and a peer. A suite is a module with `inputs_of(name)`, and with
`function_of(peer, name)`, which is None if the peer lacks that workload.
"""

import importlib
import json
import statistics
import sys
import time

import numpy as np


def median_seconds(function, inputs, duration):
    """Of as many calls as fit, after one that wakes the library's threads and fills the caches."""
    start = time.perf_counter()
    function(*inputs)
    times = [time.perf_counter() - start]
    if times[0] > duration:  # then that is all there is time for, and waking is lost in it
        return times[0]
    while sum(times[1:]) < duration:
        start = time.perf_counter()
        function(*inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def converted(peer, inputs):
    """The arrays become the peer's own, and plain numbers stay as they are."""
    return [peer.from_numpy(each) if isinstance(each, np.ndarray) else each for each in inputs]


def serve(suite, peer):
    for line in sys.stdin:
        request, *details = json.loads(line)
        if request == "prepare":
            name, results_file = details
            function = suite.function_of(peer, name)
            if answer := function is not None:
                inputs = converted(peer, suite.inputs_of(name))
                np.savez(results_file, *map(peer.to_numpy, function(*inputs)))
        else:
            answer = median_seconds(function, inputs, *details)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    serve(importlib.import_module(sys.argv[1]), importlib.import_module(f"peers.{sys.argv[2]}"))
