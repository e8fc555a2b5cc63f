"""Plans with no kernel run their references on the device, with CuPy as `xp`."""

import numpy as np
import pytest
from checks import assert_holds, raises

from plait import engine, nd
from plait import np as pnp
from plait.engine._errors import DeviceError
from with_cupy.comparing import check_samples

pytestmark = pytest.mark.cupy

WITHOUT_KERNELS = {
    "broadcast_power": ("int8",),
    "dot": ("int32", "bool"),
    "matmul": ("int32",),
    "unravel_index": ("float32",),
    "ravel_multi_index": ("int32",),
    "triangle": None,
    "quantile_positions": None,
    "running_product": ("float16", "int64"),
    "box_iou": ("float32",),
    "resizing_taps": None,
}


@pytest.mark.parametrize("name", WITHOUT_KERNELS)
def test_samples(name, rng):
    check_samples(name, rng, WITHOUT_KERNELS[name])


def test_the_references_of_the_numpy_face():
    edges, values = np.array([1.0, 2, 2, np.nan]), np.array([2, 0, np.nan, 5])
    for side in ("left", "right"):
        found = pnp.searchsorted(pnp.array(edges), pnp.array(values), side)
        assert found.tolist() == np.searchsorted(edges, values, side).tolist()
    assert pnp.cumprod(pnp.array([1, 2, 3, 4])).tolist() == [1, 2, 6, 24]


def test_a_reference_takes_views_and_may_write_over_its_input():
    host = np.arange(9, dtype="int32").reshape(3, 3)
    x = nd.array(host, dtype="int32")
    nd.dot(x[::-1], x.T, out=x)
    assert_holds(x, host[::-1] @ host.T)


def test_a_reference_is_checked_in_debug_mode():
    with engine.debug():
        x = nd.array([[1, 2], [3, 4]], dtype="int32")
        assert_holds(nd.dot(x, x), [[7, 10], [15, 22]], "int32")
        assert_holds(nd.linalg.potrf(nd.array([[4, 2], [2, 5]])), [[2, 0], [1, 2]])


def test_a_reference_whose_temporaries_do_not_fit_fails_alone(room):
    x = nd.ones((2**11, 1), dtype="int32")
    room(24 * 2**20)  # for the result, but not for CuPy's copy of it too
    with raises(MemoryError, "gpu(1)"):
        nd.dot(x, x.T).wait_to_read()
    assert_holds(nd.dot(x[:2], x[:2].T), np.ones((2, 2), "int32"))


def test_an_error_of_cupys_fails_the_task_and_names_the_device(cupy, monkeypatch):
    def refuse(*_):
        raise cupy.cuda.runtime.CUDARuntimeError(801)

    monkeypatch.setattr(cupy, "matmul", refuse)
    x = nd.ones((2, 2), dtype="int32")
    with raises(DeviceError, "dot", "gpu(1)", "NOT_SUPPORTED"):
        nd.dot(x, x).wait_to_read()
