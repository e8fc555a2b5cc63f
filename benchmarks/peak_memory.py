"""Plait's peak memory for one large expression, as a ratio to its inputs plus its results.

The peak is the growth of resident memory, from before the inputs are copied to Plait until the
results exist. It is measured in a fresh process, whose pool has no large blocks to reuse.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from expression_cases import function_of, inputs_of

# With a fixed threshold, glibc returns every large freed block, so none can hide growth.
RETURN_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**17)}


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def reset_peak():
    """Linux lowers the recorded peak to the present resident size."""
    Path("/proc/self/clear_refs").write_text("5")


def ratio_in_this_process(name):
    from peers import with_plait_np as peer

    function, hosts = function_of(peer, name), inputs_of(name)
    function(*map(peer.from_numpy, inputs_of(name, small=True)))  # which loads the code
    reset_peak()
    before = peak_bytes()
    inputs = peer.finished(*map(peer.from_numpy, hosts))
    results = function(*inputs)
    return (peak_bytes() - before) / sum(array.nbytes for array in (*inputs, *results))


def peak_ratio(name):
    command = [sys.executable, __file__, name]
    return float(subprocess.check_output(command, env={**os.environ, **RETURN_MEMORY}))


if __name__ == "__main__":
    print(ratio_in_this_process(sys.argv[1]))
