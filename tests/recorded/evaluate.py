"""Runs a case on MXNet or on Plait. It imports neither, so that both environments can use it.

A file in cases/ has one expression on each line, and comments. Beside `nd` and `np` it can use:

    x(2, 3, low=0.1)   a variable of that shape, uniform on [low, high), whose gradient is compared
    c(2, 3)            the same, with no gradient
    i(5, 2, 3)         whole numbers below 5, of shape (2, 3)
    v([[1, 2]])        a variable with exactly those values
    predict(lambda: e) e outside training mode
    pause(lambda: e)   the same, and not recorded
    form(e)            only the shape and dtype of e, for random draws

Each of the first four takes `dtype=`. Their values depend on the text of the line alone.
"""

import zlib
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent


def families():
    return sorted(path.stem for path in FOLDER.glob("cases/*.txt"))


def cases_of(family):
    lines = (FOLDER / f"cases/{family}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def results_file(family):
    return FOLDER / f"results/{family}.json"


def evaluate(mx, case, with_gradients=True):
    """NumPy arrays: the results, the gradients of the variables, and the inputs that changed."""
    nd, random = mx.nd, np.random.RandomState(zlib.crc32(case.encode()))
    inputs, variables = [], []

    def given(values, dtype):
        host = np.asarray(values).astype(dtype)
        inputs.append((nd.array(host, dtype=dtype), host))
        return inputs[-1][0]

    def variable(array):
        array.attach_grad()
        variables.append(array)
        return array

    def c(*shape, low=-2, high=2, dtype="float32"):
        return given(random.uniform(low, high, shape), dtype)

    def predict(expression):
        with mx.autograd.predict_mode():
            modes.append(False)
            return expression()

    def pause(expression):
        with mx.autograd.pause():
            return expression()

    modes = []
    names = {
        "nd": nd,
        "np": np,
        "c": c,
        "x": lambda *shape, **options: variable(c(*shape, **options)),
        "i": lambda limit, *shape, dtype="float32": given(random.randint(limit, size=shape), dtype),
        "v": lambda values, dtype="float32": variable(given(values, dtype)),
        "predict": predict,
        "pause": pause,
        "form": lambda drawn: [nd.zeros(each.shape, dtype=each.dtype) for each in _listed(drawn)],
    }
    with mx.autograd.record():
        results = _listed(eval(case, names))
    found = {"results": [result.asnumpy() for result in results]}
    if variables and with_gradients:
        heads = [random.uniform(-2, 2, result.shape) for result in results]
        heads = [
            nd.array(h.astype(r.dtype), dtype=r.dtype) for h, r in zip(heads, results, strict=True)
        ]
        mx.autograd.backward(results, heads, train_mode=all(modes))
        found["gradients"] = [array.grad.asnumpy() for array in variables]
    after = [(array.asnumpy(), host) for array, host in inputs]
    found["changed"] = [now for now, before in after if now.tobytes() != before.tobytes()]
    return found


def _listed(returned):
    if not isinstance(returned, list | tuple):
        return [returned]
    return [array for item in returned for array in _listed(item)]
