import json

import numpy as np
import pytest
from upper.training.cases import CASES, RECORDED

import plait as mx

RESULTS = json.loads((RECORDED / "results.json").read_text())


def assert_same(found, wanted, byte_error):
    if isinstance(wanted, dict):
        assert (found["dtype"], found["shape"]) == (wanted["dtype"], wanted["shape"])
        scale = max(map(abs, wanted["values"]))
        error = byte_error if wanted["dtype"] == "uint8" else 1e-5 * scale
        np.testing.assert_allclose(found["values"], wanted["values"], rtol=0, atol=error)
    elif isinstance(wanted, list):
        assert len(found) == len(wanted)
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair, byte_error)
    else:
        assert found == (pytest.approx(wanted, rel=1e-5) if isinstance(wanted, float) else wanted)


@pytest.mark.parametrize("name", CASES)
def test_it_matches_mxnet(name):
    # OpenCV resizes bytes in fixed point.
    assert_same(CASES[name](mx), RESULTS[name], byte_error=int(name.startswith("resizing_bytes")))
