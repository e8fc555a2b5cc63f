"""Sharing memory with the real PyTorch. `make test-torch` installs it and runs these."""

import numpy as np
import pytest
from checks import DTYPES, assert_holds, raises
from support import Gate, run_script

from plait import nd

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_values_go_both_ways(torch, rng, dtype, shape):
    host = np.asarray(rng.integers(0, 2, shape)).astype(dtype)
    x = nd.from_dlpack(torch.tensor(host))
    assert_holds(x, host)
    np.testing.assert_array_equal(torch.from_dlpack(x.copy()).numpy(), host, strict=True)


def test_each_side_sees_the_others_writes(torch):
    tensor = torch.zeros(3, 4)
    x = nd.from_dlpack(tensor.T[1:], copy=False)
    x += 1
    back = torch.from_dlpack(x)
    assert (back.data_ptr(), back.stride()) == (tensor.data_ptr() + 4, (1, 4))
    assert tensor.sum() == 9
    back *= 2
    assert x.sum().item() == 18


def test_a_round_trip_is_ordered_with_the_original(torch):
    x = nd.zeros((2, 2))
    column = nd.from_dlpack(torch.from_dlpack(x)[:, 1])
    with Gate(writes=[x]):
        x += 1
        column *= 3
    assert_holds(x, [[1, 3], [1, 3]])


def test_each_side_keeps_the_others_memory(torch):
    tensor, x = torch.from_dlpack(nd.ones(2**16)), nd.from_dlpack(torch.ones(2**16))
    nd.zeros(2**16).wait_to_read(), torch.zeros(2**16)
    assert tensor.sum() == x.sum().item() == 2**16


def test_capsules_go_both_ways(torch):
    assert torch.from_dlpack(nd.arange(2).to_dlpack_for_read()).tolist() == [0, 1]
    assert nd.from_dlpack(torch.utils.dlpack.to_dlpack(torch.arange(2))).tolist() == [0, 1]


def test_awkward_memory_is_copied_or_refused(torch):
    tensor = torch.ones(1)
    x = nd.from_dlpack(tensor.expand(3))
    x += nd.arange(3)
    assert (x.tolist(), tensor.item()) == ([1, 2, 3], 1)
    assert torch.from_dlpack(nd.from_dlpack(np.arange(2)[::-1])).tolist() == [1, 0]
    with raises(BufferError, "no bfloat16"):
        nd.from_dlpack(tensor.bfloat16())


def test_exit_with_memory_shared_both_ways():
    script = "import torch; t, x = torch.from_dlpack(nd.ones(9)), nd.from_dlpack(torch.ones(9))"
    assert run_script(f"{script}; x += 1").stderr == ""
