"""Every function of `plait.np`, given complex arrays. It agrees with NumPy, or it refuses."""

import warnings
from operator import attrgetter

import numpy
import pytest

from plait import PlaitError, np

NAMES = [
    name
    for name in (*np.__all__, *(f"linalg.{name}" for name in np.linalg.__all__))
    if getattr(attrgetter(name)(np), "__module__", "").startswith("plait.np")
    and not isinstance(attrgetter(name)(np), type)
    and hasattr(numpy.linalg if "." in name else numpy, name.rpartition(".")[2])
    and name not in ("empty_like", "from_dlpack", "unique_values")  # in no particular order
    and not name.startswith(("save", "load"))
]
CALLS = """
    f(v); f(m); f(h); f(v, w); f(m, h); f(v, x); f(x, v); f(m, v); f(v, 1); f(m, 2)
    f(v, 1j); f(x, 1j)
    f(x, x, v); f(v, x, x); f(x, x, x, 1j); f(x > 0, v, w); f([v, w]); f(i, v); f(x, weights=v)
    f(v, weights=x); f(x, dtype=complex); f('ij,j', m, v); f('i,i', v, w); f(x, i, v)
""".replace("\n", ";")


def outcome(call, function, arrays):
    """The results and then the arguments, which it may have changed."""
    result = eval(call, {"f": function, **arrays})
    results = [*result] if isinstance(result, tuple | list) else [result]
    return [numpy.asarray(each) for each in (*results, *arrays.values())]


@pytest.mark.parametrize("name", NAMES)
def test_it_agrees_with_numpy_or_refuses(name):
    # Each eigenvector has one largest element, since rounding would break a tie and set the phase.
    m = numpy.array([[2.5 + 1j, -1j, 0.5], [1, 3 - 2j, 1j], [-0.5 + 1j, 0.25, 1 + 1j]])
    hosts = {"m": m, "h": m @ m.conj().T, "v": m[:, 0], "w": m[1], "x": numpy.array([-1, 0.5, 2])}
    hosts["i"] = numpy.array([1, 2, 2])
    for call in filter(None, map(str.strip, CALLS.split(";"))):
        try:
            with warnings.catch_warnings(action="ignore"):
                copies = {key: host.copy() for key, host in hosts.items()}
                expected = outcome(call, attrgetter(name)(numpy), copies)
        except Exception:  # the call does not suit this function
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                arrays = {key: np.array(host) for key, host in hosts.items()}
                found = outcome(call, attrgetter(name)(np), arrays)
        except PlaitError:
            continue
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), call
            if theirs.dtype.kind in "fc":
                numpy.testing.assert_allclose(ours, theirs, 1e-12, 1e-12, err_msg=call)
            else:
                numpy.testing.assert_array_equal(ours, theirs, call)
