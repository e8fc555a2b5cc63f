"""The operators of `plait.np`. Most are compared with NumPy's function of the same name."""

from operator import attrgetter

import numpy as np
from materialise import mapped
from ops.oracles.registry import Oracle, oracle, wide

from plait.np.rules.face import NP


def numpys_own(operator):
    """The oracle that calls NumPy, or None if NumPy has no such function."""
    name = operator.name.removeprefix(NP.prefix)
    if operator.face is not NP or not hasattr(np, name.partition(".")[0]):
        return None
    function = attrgetter(name)(np)

    def evaluate(operator, call):
        results = function(*call.args, **call.kwargs)
        if not operator.epsilons or isinstance(results, tuple) or results.dtype.kind != "f":
            return results
        # NumPy rounds float16 at every step, so only the dtype is taken from that result.
        args, kwargs = mapped(call, np.ndarray, lambda x: wide(x) if x.dtype.kind == "f" else x)
        return function(*args, **kwargs).astype(results.dtype)

    return Oracle(evaluate, {})


@oracle("np.random.check")
def check(is_wrong):
    return is_wrong


@oracle("np.linalg.eig")
def eig(a, has_vectors):
    dtype = np.promote_types(a.dtype, np.complex64)
    return [each.astype(dtype) for each in np.linalg.eig(a)][: 1 + has_vectors]


@oracle("np.numpy_call")
def numpy_call(path, arguments):
    if path == "maximum.accumulate":
        return np.maximum.accumulate(*arguments)
    np.minimum.at(*arguments)
    return arguments[0]


@oracle("np.fourier_transform")
def fourier_transform(a, kind, n, axis, norm):
    return getattr(np.fft, kind)(a, n, axis, norm)


@oracle("real_part")
def real_part(data):
    return data.real


# NumPy 2.0 lacks these functions, or their arguments.


@oracle("np.reshape")
def reshape(a, shape):
    return a.reshape(shape)


@oracle("np.unstack")
def unstack(x, axis):
    return [x.take(at, axis) for at in range(x.shape[axis])]


def running(ufunc, x, axis, dtype, include_initial):
    totals = ufunc.accumulate(x, axis or 0, dtype)
    return np.insert(totals, 0, ufunc.identity, axis) if include_initial else totals


@oracle("np.cumulative_sum")
def cumulative_sum(x, axis, dtype, include_initial):
    return running(np.add, x, axis, dtype, include_initial)


@oracle("np.cumulative_prod")
def cumulative_prod(x, axis, dtype, include_initial):
    return running(np.multiply, x, axis, dtype, include_initial)
