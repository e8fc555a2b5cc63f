"""What `record.py` wrote, and the comparison with it."""

import json
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
RESULTS = json.loads((HERE / "results.json").read_text())


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-4, atol=2e-5, err_msg=key)
