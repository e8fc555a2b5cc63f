"""A GPU reaches the maximum of a whole plane by other steps than the CPU."""

from ops.library.nn.test_layers import test_global_max_pooling_leaves_out_nan  # noqa: F401
