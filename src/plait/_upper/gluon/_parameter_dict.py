"""The parameters of a block by name, which blocks can share."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from plait import ndarray as nd
from plait._upper import initializer
from plait._upper.gluon._loading import FilePath, load_arrays, read_arrays, with_prefix
from plait._upper.gluon._parameter import Constant, Contexts, Parameter
from plait.context import Context
from plait.engine._errors import ArgumentError


class ParameterDict:
    """Parameters by their full names. `get` looks in `shared` before it creates one."""

    def __init__(self, prefix: str = "", shared: "ParameterDict | None" = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: dict[str, Parameter] = {}

    def __repr__(self) -> str:
        lines = "".join(f"  {parameter!r}\n" for parameter in self.values())
        return f"{self._prefix}{' ' if self._prefix else ''}(\n{lines})"

    def __getitem__(self, name: str) -> Parameter:
        return self._params[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __contains__(self, name: object) -> bool:
        return name in self._params

    def items(self) -> Iterable[tuple[str, Parameter]]:
        return self._params.items()

    def keys(self) -> Iterable[str]:
        return self._params.keys()

    def values(self) -> Iterable[Parameter]:
        return self._params.values()

    @property
    def prefix(self) -> str:
        """What `get` puts before a name."""
        return self._prefix

    def _find(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter `prefix + name`. It is created from `kwargs`, or must agree with them."""
        name = self._prefix + name
        found = self._find(name)
        if found is None:
            return self._params.setdefault(name, Parameter(name, **kwargs))
        for key, wanted in kwargs.items():
            present = getattr(found, key, None)
            if wanted is None or not hasattr(found, key):
                continue
            if key == "shape" or present is None:
                setattr(found, key, wanted)
            elif not _agree(key, wanted, present):
                raise ArgumentError(
                    f"Parameter {name!r} cannot be shared: its {key} is {present}, not {wanted}"
                )
        return found

    def get_constant(self, name: str, value: Any = None) -> Parameter:
        """The constant `prefix + name`. It is created from `value`, or must equal it."""
        name = self._prefix + name
        found = self._find(name)
        if found is None:
            if value is None:
                raise KeyError(f"There is no constant {name!r}. Give a value to create it")
            return self._params.setdefault(name, Constant(name, value))
        if value is not None and not (
            isinstance(found, Constant)
            and np.array_equal(found.value.asnumpy(), Constant(name, value).value.asnumpy())
        ):
            raise ArgumentError(f"Parameter {name!r} exists, and is not a constant of that value")
        return found

    def update(self, other: "ParameterDict | Mapping[str, Parameter]") -> None:
        """Add the parameters of `other`."""
        for name, parameter in other.items():
            if self._params.get(name, parameter) is not parameter:
                raise ArgumentError(
                    f"Two different parameters are named {name!r}. Give their blocks different "
                    "prefixes, or create them inside name_scope()"
                )
        self._params.update(other.items())

    def initialize(
        self,
        init: Any = None,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialise each parameter, with `init` if it has no initializer of its own."""
        if verbose:
            init = initializer.create("uniform" if init is None else init)
            init.set_verbosity(verbose=True)
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit)

    def zero_grad(self) -> None:
        """Set every gradient to zero."""
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move every parameter to other devices."""
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """The devices that any of the parameters is on."""
        return list(dict.fromkeys(ctx for each in self.values() for ctx in each.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, of every parameter."""
        for parameter in self.values():
            setattr(parameter, name, value)

    def save(self, filename: FilePath, strip_prefix: str = "") -> None:
        """Save the values under their full names, less `strip_prefix`."""
        self._check_prefix("strip_prefix", strip_prefix)
        arrays = {each.name.removeprefix(strip_prefix): each._reduce() for each in self.values()}
        nd.save(filename, arrays)

    def load(
        self,
        filename: FilePath,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load what `save`, `export` or a module's checkpoint wrote."""
        options = allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source
        self.load_dict(read_arrays(filename), ctx, *options)

    def load_dict(
        self,
        param_dict: Mapping[str, Any],
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: FilePath | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """As `load`, from a dict of arrays. `filename` is for error messages."""
        self._check_prefix("restore_prefix", restore_prefix)
        arrays = with_prefix(restore_prefix, param_dict)
        options = allow_missing, ignore_extra, cast_dtype, dtype_source
        load_arrays(self._params, arrays, filename or "the dict", ctx, *options)

    def _check_prefix(self, option: str, prefix: str) -> None:
        for name in self:
            if not name.startswith(prefix):
                raise ArgumentError(f"{option} is {prefix!r}, but a parameter is named {name!r}")


def _agree(key: str, wanted: Any, present: Any) -> bool:
    if key == "dtype":
        return bool(np.dtype(wanted) == np.dtype(present))
    if key == "init":
        return bool(wanted == present or _described(wanted) == _described(present))
    return bool(wanted == present)


def _described(init: Any) -> Any:
    init = initializer.create(init) if isinstance(init, str) else init
    return type(init), getattr(init, "_kwargs", init)
