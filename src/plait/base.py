"""The base of Plait's errors, also under MXNet's name for it, and MXNet's groups of types."""

import numpy as np

from plait.engine._errors import PlaitError

MXNetError = PlaitError

integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)
string_types = (str,)

__all__ = ["MXNetError", "PlaitError", "integer_types", "numeric_types", "string_types"]
