"""Block: a layer or a network, which runs as ordinary Python."""

import re
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

from plait import ndarray as nd
from plait._upper.gluon._loading import FilePath, load_arrays, read_arrays, with_prefix
from plait._upper.gluon._naming import Scope
from plait._upper.gluon._nesting import leaves
from plait._upper.gluon._parameter import Contexts
from plait._upper.gluon._summary import summarise
from plait._upper.gluon.parameter import Parameter, ParameterDict
from plait._upper.gluon.utils import HookHandle
from plait.engine._errors import ArgumentTypeError


class Block:
    """The base of layers and networks. A subclass defines `forward`.

    Blocks and parameters that are assigned to attributes become part of it. Their names start with
    `prefix` if they are created inside `name_scope()`. `params` holds parameters to share.
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._scope = Scope(prefix, params, self._alias())
        self._prefix, self._params = self._scope.prefix, self._scope.params
        self._name = self._prefix.removesuffix("_")
        self._children: dict[str, Any] = {}
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: dict[HookHandle, Callable[..., Any]] = {}
        self._forward_pre_hooks: dict[HookHandle, Callable[..., Any]] = {}

    def _alias(self) -> str:
        return type(self).__name__.lower()

    def _settings(self) -> str:
        return ""

    def __repr__(self) -> str:
        children = [f"({name}): {child!r}" for name, child in self._children.items()]
        if self._settings() or not children:
            return f"{type(self).__name__}({self._settings()})"
        return "\n".join([f"{type(self).__name__}(", *children]).replace("\n", "\n  ") + "\n)"

    def __setattr__(self, name: str, value: Any) -> None:
        for kind in (Block, Parameter):
            if isinstance(vars(self).get(name), kind) and not isinstance(value, kind):
                raise ArgumentTypeError(
                    f"{self.name}.{name} is a {kind.__name__}, and cannot be replaced by "
                    f"{type(value).__name__}"
                )
            if isinstance(value, kind) and "_children" not in vars(self):
                raise ArgumentTypeError(f"Call super().__init__() before assigning self.{name}")
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            self._register_parameter(name, value)
        super().__setattr__(name, value)

    def _register_parameter(self, name: str, parameter: Parameter) -> None:
        if self._reg_params.setdefault(name, parameter) is not parameter:
            raise ArgumentTypeError(
                f"{self.name}.{name} cannot be replaced. Use set_data to change its values, or "
                "create the block with params= to share it"
            )

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Make `block` part of this one, as assigning it to an attribute does."""
        if not isinstance(block, Block):
            raise ArgumentTypeError(f"A child must be a Block, not {type(block).__name__}")
        self._children[str(len(self._children)) if name is None else name] = block

    @property
    def prefix(self) -> str:
        """What the names of its parameters and children start with."""
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix, without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without those of its children."""
        return self._params

    def name_scope(self) -> AbstractContextManager[None]:
        """Blocks that are created in this `with` block get this one's prefix before their own."""
        return self._scope.entered()

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Its parameters and its children's, or those whose names match the pattern `select`."""
        self._warn_of_unregistered_blocks()
        found = ParameterDict(self._params.prefix)
        found.update({k: v for k, v in self.params.items() if not select or re.match(select, k)})
        for child in self._children.values():
            found.update(child.collect_params(select))
        return found

    def _warn_of_unregistered_blocks(self) -> None:
        for name, value in vars(self).items():
            if name == "_children" or not isinstance(value, list | tuple | dict):
                continue
            for item in leaves(list(value.values()) if isinstance(value, dict) else value):
                if isinstance(item, Block) and item not in self._children.values():
                    warnings.warn(
                        f"{type(self).__name__}.{name} holds blocks that are not its children, so "
                        "their parameters are left out. Use nn.Sequential or register_child",
                        stacklevel=3,
                    )
                    break

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """The parameters by their paths of attributes, such as `features.0.weight`."""
        prefix += "." if prefix else ""
        found = {prefix + name: parameter for name, parameter in self._reg_params.items()}
        for name, child in self._children.items():
            found |= child._collect_params_with_prefix(prefix + name)
        return found

    def save_parameters(self, filename: FilePath, deduplicate: bool = False) -> None:
        """Save the parameters by their places in the network, which do not depend on prefixes.

        With `deduplicate`, a shared parameter is saved only once.
        """
        parameters = self._collect_params_with_prefix()
        if deduplicate:
            names = {parameter: name for name, parameter in parameters.items()}
            parameters = {name: parameter for parameter, name in names.items()}
        nd.save(filename, {name: parameter._reduce() for name, parameter in parameters.items()})

    def load_parameters(
        self,
        filename: FilePath,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load what `save_parameters` wrote, or `save_params` or `export` with the same names.

        With `cast_dtype`, dtypes may differ, and `dtype_source` says whether the "current" or the
        "saved" one is kept. If the file is refused, no parameter changes.
        """
        arrays, parameters = read_arrays(filename), self._collect_params_with_prefix()
        if not all(name in parameters for name in arrays):
            named = dict(self.collect_params().items())
            readings = [(parameters, arrays)]
            readings += [(named, with_prefix(prefix, arrays)) for prefix in (self.prefix, "")]
            parameters, arrays = max(readings, key=lambda pair: len(pair[0].keys() & pair[1]))
        options = allow_missing, ignore_extra, cast_dtype, dtype_source
        load_arrays(parameters, arrays, filename, ctx, *options)

    def save_params(self, filename: FilePath) -> None:
        """Save the parameters by their names, less the prefix. Prefer `save_parameters`."""
        self.collect_params().save(filename, self.prefix)

    def load_params(
        self,
        filename: FilePath,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> None:
        """The older name of `load_parameters`."""
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs)` before each `forward`."""
        handle = HookHandle()
        handle.attach(self._forward_pre_hooks, hook)
        return handle

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each `forward`."""
        handle = HookHandle()
        handle.attach(self._forward_hooks, hook)
        return handle

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Call `fn` on every block in it, children first."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def initialize(
        self,
        init: Any = None,
        ctx: Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Initialise its parameters on `ctx`. Those with no initializer of their own use `init`."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridize each `HybridBlock` in it."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert its parameters and its children's to `dtype`."""
        for part in (*self._children.values(), *self.params.values()):
            part.cast(dtype)

    def __call__(self, *args: Any) -> Any:
        for hook in tuple(self._forward_pre_hooks.values()):
            hook(self, args)
        output = self.forward(*args)
        for hook in tuple(self._forward_hooks.values()):
            hook(self, args, output)
        return output

    def forward(self, *args: Any) -> Any:
        """What calling the block computes."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def summary(self, *inputs: Any) -> None:
        """Run it on `inputs`, and print each layer's output shape and number of parameters."""
        print(summarise(self, inputs))
