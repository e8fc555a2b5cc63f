"""NDArray: an array with MXNet's meaning."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from plait import _core
from plait.arrays._common import Common
from plait.arrays._common import HostArray as HostArray
from plait.arrays._exporting import to_dlpack_for_read, to_dlpack_for_write
from plait.arrays._printing import array_str
from plait.engine._errors import ArgumentError, ArgumentTypeError

if TYPE_CHECKING:
    from plait._stubs.nd_methods import Methods
else:
    Methods = Common  # `plait.ndarray` adds the other methods

Bounds = Sequence[int | None]


class NDArray(Methods, _core.Array):
    """An array whose values may not be computed yet. Make one with `nd.array` or an operator.

    Operators return at once. Whatever needs the values, such as `asnumpy` or `print`, waits for
    them, and raises the error if they could not be computed.
    """

    __module__ = "plait.ndarray"
    __slots__ = ("__weakref__",)

    __array_priority__ = 1000.0  # so NumPy leaves `numpy_value + self` to us
    stype = "default"
    writable = True

    to_dlpack_for_read = to_dlpack_for_read
    to_dlpack_for_write = to_dlpack_for_write

    @property
    def dtype(self) -> type[np.generic]:
        """The element type, as a NumPy scalar class such as `numpy.float32`."""
        scalar_class: type[np.generic] = self._dtype.type
        return scalar_class

    @property
    def T(self) -> "NDArray":
        """A copy with the axes reversed, or the array itself if it has fewer than two."""
        return self.transpose() if self.ndim > 1 else self

    def as_nd_ndarray(self) -> Self:
        """The array itself."""
        return self

    def slice_assign(self, rhs: Any, begin: Bounds, end: Bounds, step: Bounds) -> Self:
        """Write an array or a number to what `nd.slice` would read, and return this array."""
        if len(begin) != len(end) or len(step) not in (0, len(begin)):
            raise ArgumentError(f"slice_assign: {begin}, {end} and {step} differ in length")
        self[tuple(map(slice, begin, end, step or [None] * len(begin)))] = rhs
        return self

    def slice_assign_scalar(self, value: float, begin: Bounds, end: Bounds, step: Bounds) -> Self:
        """The same as `slice_assign`."""
        return self.slice_assign(value, begin, end, step)

    def _truth_of_other_size(self) -> bool:
        if self.size > 1:
            raise ArgumentError(f"an array of shape {self.shape} has no single truth value")
        return False

    def _set_shape(self, shape: object) -> None:
        raise AttributeError("an NDArray's shape cannot be set. Use reshape")

    def _check_index(self) -> None:
        if self._dtype.kind not in "iu" or self.size != 1:
            raise ArgumentTypeError(
                f"only one integer can be an index, not {self._dtype} of shape {self.shape}"
            )

    def __repr__(self) -> str:
        values = array_str(self) if self.ndim else self.item()
        return f"\n{values}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"
