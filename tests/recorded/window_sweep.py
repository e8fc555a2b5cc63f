"""Every combination of small attributes for the sliding-window layers, valid or not.

It runs on MXNet or on Plait, and imports neither.
"""

from itertools import product
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results/window_sweep.json"


def combinations(**choices):
    return (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))


def cases():
    """Each is a layer's name, the size of its square image, and its attributes."""
    for size, options in product(
        (2, 5), combinations(kernel=(0, 1, 2, 3), stride=(1, 2, 3), pad=(0, 1, 2, 3))
    ):
        for more in combinations(
            pool_type=("max", "avg", "sum", "lp"), pooling_convention=("valid", "full"), p_value=[2]
        ):
            yield "Pooling", size, options | more
        for more in combinations(dilate=(0, 1, 2)):
            yield "Convolution", size, options | more
        for more in combinations(dilate=(0, 1, 2), adj=(0, 1, 3)):
            yield "Deconvolution", size, options | more


def outcome(mx, name, size, options):
    """The side of the result and the sum of its elements, or None if the call is refused."""
    pairs = ("kernel", "stride", "pad", "dilate", "adj")
    options = {key: (value,) * 2 if key in pairs else value for key, value in options.items()}
    arrays = [mx.nd.array(np.arange(1, size * size + 1).reshape(1, 1, size, size))]
    if name != "Pooling":
        arrays.append(mx.nd.ones((1, 1, *(n or 1 for n in options["kernel"]))))
        options |= {"num_filter": 1, "no_bias": True}
    try:
        result = getattr(mx.nd, name)(*arrays, **options).asnumpy()
    except mx.MXNetError:
        return None
    return [result.shape[-1], float(f"{result.sum(dtype='float64'):.6g}")]
