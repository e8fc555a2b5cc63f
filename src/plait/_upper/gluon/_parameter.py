"""A parameter holds one array of a block, on each device."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plait import _core, autograd, npx
from plait import ndarray as nd
from plait._upper import initializer, symbol
from plait._upper._host import as_current, as_nd, dumps
from plait.context import Context, cpu, current_context
from plait.engine._errors import ArgumentError, ArgumentTypeError, PlaitError, UnsupportedError

Contexts = Context | Sequence[Context] | None


class DeferredInitializationError(PlaitError):
    """A parameter has no values yet, because its shape depends on the first input."""


class Parameter:
    """An array of a block, with a copy and a gradient on each device that it was initialised on.

    A size of 0 or -1 in `shape` is unknown. With `allow_deferred_init`, `initialize` then takes
    effect at the first forward pass. A sparse `grad_stype` gives a dense gradient.
    """

    _var_layout: tuple[Any, ...] = ()  # the name, shape and dtype that `_var` was made with

    def __init__(
        self,
        name: str,
        grad_req: str = "write",
        shape: int | Sequence[int] | None = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        if stype != "default":
            raise UnsupportedError(f"Parameter {name!r}: Plait has no sparse storage ({stype!r})")
        if grad_stype not in ("default", "row_sparse", "csr"):
            raise ArgumentError(f"Parameter {name!r}: {grad_stype!r} is not a storage type")
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._shape = None if shape is None else _as_shape(shape)
        self._dtype = dtype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._stype = self._grad_stype = "default"
        self._ctx_list: list[Context] = []
        self._data: list[Any] | None = None
        self._grad: list[Any] | None = None
        # While it waits for its shape: the initializer, the default one, and any given values.
        self._deferred_init: tuple[Any, ...] = ()
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copied or unpickled array is no longer a variable, and may be on another device."""
        vars(self).update(state)
        if self._data is not None:
            self._place(self._data[0])

    @property
    def grad_req(self) -> str:
        """What a backward pass does to the gradient: "write", "add" or "null"."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, request: str) -> None:
        if request not in ("write", "add", "null"):
            raise ArgumentError(
                f"Parameter {self.name!r}: grad_req is 'write', 'add' or 'null', not {request!r}"
            )
        if self._differentiable and request != self._grad_req:
            self._grad_req = request
            if self._data is not None:
                self._hold([array.detach() for array in self._data])

    @property
    def dtype(self) -> Any:
        """The element type. Setting it casts the values."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """The sizes, or None. Setting it can only fill in those that are unknown."""
        if self._shape is None:
            return None
        unknown = -1 if npx.is_np_shape() else 0
        return tuple(size or unknown for size in self._shape)

    @shape.setter
    def shape(self, shape: Sequence[int]) -> None:
        self._shape = self._merged_shape(shape)

    def _merged_shape(self, shape: int | Sequence[int]) -> tuple[int, ...]:
        new, old = _as_shape(shape), self._shape
        if old is None:
            return new
        if len(old) != len(new) or any(a and b and a != b for a, b in zip(old, new, strict=True)):
            raise ArgumentError(f"Parameter {self.name!r} has shape {self.shape}, not {new}")
        return tuple(map(max, old, new))

    def _has_shape(self) -> bool:
        return self._shape is not None and all(self._shape)

    def initialize(
        self,
        init: Any = None,
        ctx: Contexts = None,
        default_init: Any = None,
        force_reinit: bool = False,
    ) -> None:
        """Give it values on `ctx`, from `init`, or else its own `init`, or else `default_init`."""
        if self._data is not None and not force_reinit:
            warnings.warn(
                f"Parameter {self.name!r} is already initialized, so it keeps its values. "
                "Pass force_reinit=True to replace them",
                stacklevel=2,
            )
            return
        if not self._has_shape() and not self._allow_deferred_init:
            raise ArgumentError(
                f"Parameter {self.name!r} cannot be initialized, because its shape is "
                f"{self.shape}. Give every size, or pass allow_deferred_init=True"
            )
        default_init = initializer.Uniform() if default_init is None else default_init
        chosen = next(each for each in (init, self.init, default_init) if each is not None)
        self._ctx_list = _as_contexts(ctx)
        self._deferred_init = (chosen, default_init, None)
        if self._has_shape():
            self._finish_deferred_init()

    def _finish_deferred_init(self) -> None:
        if not self._deferred_init:
            return
        if not self._has_shape():
            raise DeferredInitializationError(
                f"The shape of Parameter {self.name!r} does not follow from the inputs: it is "
                f"{self.shape}. Give its layer in_units or in_channels"
            )
        init, default_init, values = self._deferred_init
        if values is None:
            with autograd.pause():
                values = as_current(nd.zeros(self._shape, cpu(), self._dtype))
                default = (
                    default_init if callable(default_init) else initializer.create(default_init)
                )
                if isinstance(init, str | initializer.Initializer):
                    if not isinstance(default, initializer.Initializer):
                        default = initializer.create(init)
                    default(initializer.InitDesc(self.name, {"__init__": init}), values)
                else:  # such as Mixed and Load, which go by the name
                    init(initializer.InitDesc(self.name), values)
        self._place(values)

    def _place(self, values: Any) -> None:
        """Makes new arrays, so that `values` is never shared with the caller."""
        with autograd.pause():
            values = values.as_nd_ndarray().astype(self._dtype, copy=False)
            self._hold([as_current(values.copyto(ctx)) for ctx in self._ctx_list])
        self._deferred_init = ()

    def _hold(self, arrays: list[Any]) -> None:
        self._data, self._grad = arrays, None
        if self._grad_req != "null":
            for array in arrays:
                array.attach_grad(self._grad_req)
            self._grad = [array.grad for array in arrays]

    def _reduce(self) -> Any:
        """The mean of the copies, on the host. Moving statistics differ between devices."""
        with autograd.pause():
            first, *others = (array.as_nd_ndarray().copyto(cpu()) for array in self.list_data())
            if not others or np.dtype(first.dtype).kind != "f":
                return first
            # Equal copies give exactly their value, and cannot overflow.
            steps = [nd.where(other == first, 0, other - first) for other in others]
            return first + nd.add_n(*steps) / (len(others) + 1)

    def _check_load(self, values: Any, ctx: Contexts, cast_dtype: bool, source: str) -> None:
        self._merged_shape(values.shape)
        if source not in ("current", "saved"):
            raise ArgumentError(f"dtype_source is 'current' or 'saved', not {source!r}")
        if not cast_dtype and np.dtype(values.dtype) != np.dtype(self._dtype):
            raise ArgumentError(
                f"Parameter {self.name!r} is {np.dtype(self._dtype)}, but the saved one is "
                f"{np.dtype(values.dtype)}. Pass cast_dtype=True to convert it"
            )
        if ctx is not None and self._ctx_list and set(_as_contexts(ctx)) != set(self._ctx_list):
            raise ArgumentError(
                f"Parameter {self.name!r} cannot be loaded on {ctx}, because it was initialized "
                f"on {self._ctx_list}. Use reset_ctx to move it"
            )

    def _load_init(
        self, data: Any, ctx: Contexts, cast_dtype: bool = False, dtype_source: str = "current"
    ) -> None:
        self._check_load(data, ctx, cast_dtype, dtype_source)
        if cast_dtype and dtype_source == "saved":
            self.cast(data.dtype)
        self.shape = data.shape
        if self._data is None:
            self._ctx_list = self._ctx_list or _as_contexts(cpu() if ctx is None else ctx)
            self._place(data)
        else:
            self.set_data(data)

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move it to other devices."""
        self.list_ctx()
        values = None if self._data is None else self._reduce()
        self._ctx_list = _as_contexts(ctx)
        if values is not None:
            self._place(values)

    def set_data(self, data: Any) -> None:
        """Copy `data` to every device."""
        self.list_ctx()
        if not isinstance(data, _core.Array):
            data = nd.array(data, cpu(), self._dtype)
        self.shape = data.shape
        with autograd.pause():
            values = data.as_nd_ndarray().astype(self._dtype)
            if self._data is None:
                self._deferred_init = (*self._deferred_init[:2], values)
            for array in self._data or ():
                values.copyto(array.as_nd_ndarray())

    def _position(self, ctx: Context | None) -> int:
        if ctx is None and len(self._ctx_list) == 1:
            return 0
        ctx = ctx or current_context()
        if ctx not in self._ctx_list:
            raise PlaitError(
                f"Parameter {self.name!r} was not initialized on {ctx}, only on {self._ctx_list}"
            )
        return self._ctx_list.index(ctx)

    def _arrays(self) -> list[Any]:
        if self._data is None:
            self.list_ctx()
            raise DeferredInitializationError(
                f"Parameter {self.name!r} gets its values at the first forward pass. Run one "
                "batch through the network first, or give its layer in_units or in_channels"
            )
        return self._data

    def data(self, ctx: Context | None = None) -> Any:
        """The array on `ctx`, which may be left out if there is only one."""
        return self._arrays()[self._position(ctx)]

    def list_data(self) -> list[Any]:
        """The array on each device, in the order of `list_ctx`."""
        return list(self._arrays())

    def grad(self, ctx: Context | None = None) -> Any:
        """The gradient on `ctx`, which may be left out if there is only one."""
        return self.list_grad()[self._position(ctx)]

    def list_grad(self) -> list[Any]:
        """The gradient on each device, in the order of `list_ctx`."""
        self._arrays()
        if self._grad is None:
            raise PlaitError(f"Parameter {self.name!r} has no gradient: its grad_req is 'null'")
        return list(self._grad)

    def list_ctx(self) -> list[Context]:
        """The devices that it was initialised on."""
        if not self._ctx_list:
            raise PlaitError(
                f"Parameter {self.name!r} has not been initialized. Call initialize() or "
                "load_parameters() on the block that holds it"
            )
        return list(self._ctx_list)

    def zero_grad(self) -> None:
        """Set the gradient to zero on every device."""
        with autograd.pause():
            for gradient in map(as_nd, self._grad or ()):
                # `Trainer` would take an assignment for the work of a backward pass.
                nd.zeros(gradient.shape, gradient.context, gradient.dtype, out=gradient)

    def var(self) -> Any:
        """The symbol that stands for it in a graph."""
        if self._var_layout != (layout := (self.name, self._shape, self._dtype)):
            self._var_layout = layout
            self._var = symbol.var(
                self.name,
                shape=self._shape,
                dtype=self._dtype,
                lr_mult=self.lr_mult,
                wd_mult=self.wd_mult,
                init=_init_attribute(self.init),
            )
        return self._var

    def cast(self, dtype: Any) -> None:
        """Convert the values and the gradient to `dtype`."""
        changed = np.dtype(dtype) != np.dtype(self._dtype)
        if changed and self._data is not None:
            with autograd.pause():
                self._hold([array.astype(dtype) for array in self._data])
        self._dtype = dtype


class _Values(initializer.Initializer):
    def __init__(self, values: Any) -> None:
        super().__init__()
        self._values = values

    def _init_weight(self, name: Any, arr: Any) -> None:
        self._values.as_nd_ndarray().copyto(arr.as_nd_ndarray())


class Constant(Parameter):
    """A parameter that is initialised to `value`, and has no gradient."""

    def __init__(self, name: str, value: Any) -> None:
        values: Any = value if isinstance(value, _core.Array) else as_current(nd.array(value))
        self.value = values
        super().__init__(
            name,
            shape=self.value.shape,
            dtype=self.value.dtype,
            init=_Values(self.value),
            differentiable=False,
        )


def _as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(map(int, shape if isinstance(shape, Iterable) else [shape]))
    if any(size < -1 for size in sizes):
        raise ArgumentError(f"A parameter cannot have the shape {sizes}")
    return tuple(max(size, 0) for size in sizes)


def _as_contexts(ctx: Contexts) -> list[Context]:
    given: Any = current_context() if ctx is None else ctx
    contexts = list(given) if isinstance(given, list | tuple) else [given]
    if not contexts or not all(isinstance(each, Context) for each in contexts):
        raise ArgumentTypeError(f"ctx must be a Context or a list of them, not {ctx!r}")
    return list(dict.fromkeys(contexts))


def _init_attribute(init: Any) -> str | None:
    """How a variable names its initializer, for `Module`. Arrays are too large for a graph."""
    if init is None or isinstance(init, str):
        return init
    settings = getattr(init, "_kwargs", {})
    return dumps(init, {key: value for key, value in settings.items() if np.isscalar(value)})
