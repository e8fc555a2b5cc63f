"""ndarray: an array with NumPy's meaning."""

import sys
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

from plait import _core
from plait.arrays._array import NDArray
from plait.arrays._common import Common
from plait.arrays._printing import array_repr, array_str
from plait.engine._context import Context
from plait.engine._errors import ArgumentError, ArgumentTypeError, as_integer
from plait.np._scikit_learn import numpy_for_estimator
from plait.ops.core.dtypes import DType
from plait.ops.core.gradients import as_class
from plait.ops.core.specs import Shape

if TYPE_CHECKING:
    from plait._stubs.np_methods import Methods
else:
    Methods = Common  # _methods.py adds the other methods

Array: TypeAlias = "ndarray | Any"
"""An ndarray, or another result that the arguments select, such as a tuple of them."""

ArrayLike = Any
"""An array of Plait's or of NumPy's, a number, or nested lists of those."""


class ndarray(Methods, _core.Array):
    """An array whose values may not be computed yet. Make one with `np.array` or a function.

    Functions return at once. Whatever needs the values, such as `asnumpy` or `print`, waits for
    them, and raises the error if they could not be computed.
    """

    __module__ = "plait.np"
    __slots__ = ("__weakref__",)
    __hash__ = None  # type: ignore[assignment]

    @property
    def dtype(self) -> DType:
        """The element type, as a `numpy.dtype`."""
        return self._dtype

    @property
    def device(self) -> Context:
        """The device that holds the array."""
        return cast(Context, "cpu") if numpy_for_estimator(sys._getframe().f_back) else self.context

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements."""
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next, along each axis."""
        return self._strides

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    def item(self, *position: Any) -> Any:
        """The only element, or the one at a flat or a full position, as a Python number."""
        if not position:
            return _core.Readable.item(self)
        key = position[0] if len(position) == 1 and isinstance(position[0], tuple) else position
        key = tuple(as_integer(each, "item: a position") for each in key)
        if len(key) not in (0, 1, self.ndim):
            raise ArgumentError(f"item: shape {self.shape} has no position {key}")
        return _core.Readable.item(self.flat[key[0]] if len(key) == 1 else self[key])

    def to_numpy(self) -> Any:
        """`asnumpy`, under the name that matplotlib and xarray look for."""
        return self.asnumpy()

    @property
    def _typ(self) -> str | None:
        """pandas calls `to_numpy` on this kind. Otherwise it reads a mask as positions 0 and 1."""
        return "npy_extension" if self.ndim else None

    def as_nd_ndarray(self) -> NDArray:
        """An NDArray on the same memory. Gradients flow through it."""
        return as_class(self, NDArray)

    def as_np_ndarray(self) -> Self:
        """The array itself."""
        return self

    def _truth_of_other_size(self) -> bool:
        raise ArgumentError(
            f"an array of shape {self.shape} has no single truth value. Use .any() or .all()"
        )

    def __complex__(self) -> complex:
        return complex(self.item())

    def __bytes__(self) -> bytes:
        return bytes(self.asnumpy())

    def __round__(self, ndigits: int | None = None) -> Any:
        """The only element, rounded as a Python number."""
        return round(self.item(), ndigits)

    def _check_index(self) -> None:
        raise ArgumentTypeError(
            f"only one integer can be an index, not {self._dtype} of shape {self.shape}"
        )

    def __contains__(self, value: object) -> bool:
        matches: Any = self == value
        return matches is not False and bool(matches.any())

    def __str__(self) -> str:
        return array_str(self)

    def __repr__(self) -> str:
        text = array_repr(self)
        return f"{text[:-1]}, device={self.context})" if self.context.device_type == "gpu" else text
