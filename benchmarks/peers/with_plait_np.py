"""`plait.np`, on source that was written for NumPy."""

import numpy
from porting import ported

from plait import engine, np

from_numpy, to_numpy = np.asarray, numpy.asarray


def finished(*results):
    for result in results:
        if hasattr(result, "wait_to_read"):  # a result may be a plain number
            result.wait_to_read()
    engine.waitall()
    return results


def port(path, name):
    function = ported(path, name, "plait.np")
    return lambda *inputs: finished(*function(*inputs))
