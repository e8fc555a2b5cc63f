"""The methods that mean the same for the arrays of `nd` and of `np`."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from plait import _core
from plait.arrays._exporting import Interchange
from plait.arrays._multiprocessing import send_failures_of
from plait.engine._context import Context, cpu
from plait.engine._errors import ArgumentError

HostArray = np.ndarray[Any, Any]

_HOST = cpu()

# The dispatcher is fastest for a direct subclass of Array, so this class is only a mixin.
if TYPE_CHECKING:
    _Array = _core.Array
else:
    _Array = object


class Common(Interchange, _core.Readable, _Array):
    __slots__ = ()

    # Operators, which each class binds for itself.
    __getitem__: ClassVar[_core.Function]
    __setitem__: ClassVar[_core.Function]
    copy: ClassVar[_core.Function]
    copyto: ClassVar[_core.Function]
    as_in_context: ClassVar[_core.Function]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        send_failures_of(cls)

    @property
    def ctx(self) -> Context:
        """The same as `context`."""
        return self.context

    def detach(self) -> Self:
        """A view of the same elements, through which no gradient flows."""
        return _core.alias(self)

    def asnumpy(self) -> HostArray:
        """A NumPy copy of the values."""
        # Copying is a task like any other, so a write from another thread cannot tear it.
        _core.check_may_wait("reading an array")
        snapshot = _core.call_to_read(self.detach().copyto, _HOST)
        snapshot.wait_to_read()
        return _core.expose(snapshot)

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ArgumentError(f"only an array of one element is a scalar, not shape {self.shape}")
        return self.asnumpy().flat[0]

    def tolist(self) -> Any:
        """The values as nested lists."""
        return self.asnumpy().tolist()

    def __copy__(self) -> Self:
        duplicate: Self = self.copy()
        return duplicate

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)
