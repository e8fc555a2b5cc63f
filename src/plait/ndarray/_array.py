"""NDArray: an array with MXNet's meaning."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from plait import _core
from plait.engine._context import Context, cpu
from plait.engine._errors import ArgumentError, ArgumentTypeError
from plait.ndarray._exporting import Interchange, to_dlpack_for_read, to_dlpack_for_write

HostArray = np.ndarray[Any, Any]
Bounds = Sequence[int | None]

_HOST = cpu()


class NDArray(_core.Array, Interchange):
    """An array whose values may still be on their way. Make one with `nd.array` or an operator.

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

    # Operators, which _operators.py binds once this class exists.
    __getitem__: ClassVar[_core.Function]
    __setitem__: ClassVar[_core.Function]
    copy: ClassVar[_core.Function]
    copyto: ClassVar[_core.Function]
    as_in_context: ClassVar[_core.Function]
    transpose: ClassVar[_core.Function]

    @property
    def dtype(self) -> type[np.generic]:
        """The element type, as a NumPy scalar class such as `numpy.float32`."""
        scalar_class: type[np.generic] = self._dtype.type
        return scalar_class

    @property
    def ctx(self) -> Context:
        """The same as `context`."""
        return self.context

    @property
    def T(self) -> "NDArray":
        """A copy with the axes reversed, or the array itself if it has fewer than two."""
        transposed: NDArray = self.transpose() if self.ndim > 1 else self
        return transposed

    def detach(self) -> Self:
        """A view of the same elements, through which no gradient flows."""
        return _core.alias(self)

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

    def wait_to_read(self) -> None:
        """Block until the writes submitted so far have finished."""
        _core.wait_for((self,), False, None)

    def asnumpy(self) -> HostArray:
        """A NumPy copy of the values."""
        # Copying is a task like any other, so a write from another thread cannot tear it.
        _core.check_may_wait("reading an array")
        snapshot = self.detach().copyto(_HOST)
        snapshot.wait_to_read()
        return _core.expose(snapshot)

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ArgumentError(f"only an array of one element is a scalar, not shape {self.shape}")
        return self.asnumpy().flat[0]

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self.asscalar().item()

    def tolist(self) -> Any:
        """The values as nested lists."""
        return self.asnumpy().tolist()

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ArgumentError(f"an array of shape {self.shape} has no single truth value")
        return self.size == 1 and bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        if self._dtype.kind not in "iu" or self.size != 1:
            raise ArgumentTypeError(
                f"only one integer can be an index, not {self._dtype} of shape {self.shape}"
            )
        return int(self)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["NDArray"]:
        return map(self.__getitem__, range(len(self)))

    def __copy__(self) -> "NDArray":
        duplicate: NDArray = self.copy()
        return duplicate

    def __deepcopy__(self, memo: object) -> "NDArray":
        return self.__copy__()

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __repr__(self) -> str:
        return f"\n{self.asnumpy()}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"
