"""Checks that two libraries gave the same results."""

import numpy as np

TOLERANCES = {"float32": 1e-4, "float64": 1e-9}


def check_agreement(results, expected, label, tolerance=None):
    """The shapes and dtypes must be the same, and a NaN is a failure.

    `tolerance` is a fraction of a result's largest finite magnitude. By default it depends on the
    dtype, and integers must be equal.
    """
    for result, wanted in zip(results, expected, strict=True):
        fraction = TOLERANCES.get(wanted.dtype.name, 0) if tolerance is None else tolerance
        if fraction:
            bound = fraction * np.abs(wanted).max(initial=0, where=np.isfinite(wanted))
            np.testing.assert_allclose(
                result, wanted, 0, bound, equal_nan=False, err_msg=label, strict=True
            )
        else:
            np.testing.assert_array_equal(result, wanted, err_msg=label, strict=True)
