"""Operators and functions as the methods of ndarray."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from plait import _core
from plait.autograd import _autograd
from plait.engine._context import cpu
from plait.engine._errors import ArgumentError
from plait.np import _complex, _indexing, _libraries, _protocols
from plait.np._array import Array, ndarray
from plait.np._operators import make_function, op
from plait.np._scalars import Scalar
from plait.np.rules.face import NP
from plait.ops.core.declaration import methods_of
from plait.ops.dispatch.binding import bind
from plait.ops.library.shape import copies

_FUNCTIONS_AS_METHODS = ("nonzero", "repeat")


def add_to_ndarray(functions: Mapping[str, Callable[..., Any]]) -> None:
    members: dict[str, Any] = {
        "__getitem__": _indexing.get_item,
        "__setitem__": _indexing.set_item,
        "__array_function__": _protocols.array_function,
        "__array_namespace__": _protocols.array_namespace,
        "__array_ufunc__": _protocols.array_ufunc,
        "__divmod__": functions["divmod"],
        "__rdivmod__": lambda self, other: functions["divmod"](other, self),
        "__reduce__": _reduce,
        "T": property(op.transpose),
        "mT": property(op.matrix_transpose),
        "real": property(_complex.get_real, _complex.set_real),
        "imag": property(_complex.get_imag, _complex.set_imag),
        "sort": _sort,
        "to_device": _to_device,
        "copyto": bind(copies.copyto, ndarray),
        **dict.fromkeys(("as_in_context", "as_in_ctx"), bind(copies.as_in_context, ndarray)),
        **_autograd.MEMBERS,
        **{name: functions[name] for name in _FUNCTIONS_AS_METHODS},
        **{
            name: make_function(operator, f"ndarray.{name}", is_special=name.startswith("__"))
            for name, operator in methods_of(NP).items()
        },
    }
    _libraries.install()
    for name, member in members.items():
        setattr(ndarray, name, member)
        if name.startswith("__i") and (plain := members.get(f"__{name[3:]}")):
            setattr(Scalar, name, _core.make_augmented(plain._operator.name, plain, member))
    _core.install_slots()


def _sort(self: ndarray, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    """Sort the array itself along `axis`."""
    getattr(op, "ndarray.sort")(self, axis, kind, stable=stable)


def _to_device(self: ndarray, device: Any, /, *, stream: None = None) -> Array:
    """The array itself if it is on `device`, and otherwise a copy there."""
    if stream is not None:
        raise ArgumentError("to_device: stream must be None, since Plait chooses the streams")
    return op.astype(self, self.dtype, copy=False, device=device)


def _reduce(self: ndarray) -> tuple[Any, ...]:
    """An array is unpickled on cpu(0), which every process has."""
    return partial(_protocols.array_namespace(self).array, device=cpu()), (self.asnumpy(),)
