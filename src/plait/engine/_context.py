"""Contexts name devices. Each device also has a random generator."""

import operator
import threading
from typing import Any, ClassVar, Self, SupportsIndex

from plait import _core
from plait.engine._errors import ArgumentError, ArgumentTypeError

_TYPE_IDS = {"cpu": 1, "gpu": 2, "cpu_pinned": 3, "cpu_shared": 5}
_KEY_SPACING = 0x9E3779B97F4A7C15  # keeps the devices' keys far from those of other small seeds


class _CurrentContext:
    def __get__(self, instance: object, owner: type) -> "Context":
        return current_context()


class Context(_core.Device):
    """A device, such as `cpu(0)`. In a `with` block, it is this thread's default for new arrays.

    Any context can be named. Whether it can be used is found out when an array is made on it.
    """

    __module__ = "plait"

    devstr2type: ClassVar[dict[str, int]] = dict(_TYPE_IDS)
    devtype2str: ClassVar[dict[int, str]] = {number: name for name, number in _TYPE_IDS.items()}
    default_ctx = _CurrentContext()

    # There is one object for each device, for ever, so the core can compare them by address.
    _known: ClassVar[dict[tuple[str, int], "Context"]] = {}
    _common_seed: ClassVar[int] = 0

    _name: tuple[str, int]

    def __new__(cls, device_type: "str | Context", device_id: SupportsIndex = 0) -> "Context":
        if isinstance(device_type, Context):
            return device_type
        if not isinstance(device_type, str) or device_type not in _TYPE_IDS:
            raise ArgumentError(
                f"Context: the type must be one of {', '.join(_TYPE_IDS)}, not {device_type!r}"
            )
        name = device_type, whole(device_id, "Context: the device number")
        if name[1] < 0:
            raise ArgumentError(f"Context: the device number cannot be negative, got {device_id}")
        if name not in cls._known:
            context = super().__new__(Context)
            _core.Device.__init__(context, device_type == "gpu")
            context._name = name
            context._follow_common_seed()
            cls._known.setdefault(name, context)
        return cls._known[name]

    def __init__(self, device_type: "str | Context", device_id: SupportsIndex = 0) -> None:
        pass

    @property
    def device_type(self) -> str:
        return self._name[0]

    @property
    def device_id(self) -> int:
        return self._name[1]

    @property
    def device_typeid(self) -> int:
        return _TYPE_IDS[self.device_type]

    def empty_cache(self) -> None:
        """Give up a GPU's memory that no array or unfinished task uses. On the host, do nothing."""
        from plait.engine.gpu.device import empty_cache  # which imports this module

        empty_cache(self)

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Context, self._name

    def __enter__(self) -> Self:
        _defaults.stack.append(self)
        _core.set_default_context(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.stack.pop()
        _core.set_default_context(current_context())

    def _follow_common_seed(self) -> None:
        self._seed((Context._common_seed + self.device_id * _KEY_SPACING) % 2**64)


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack = [cpu()]


def cpu(device_id: int = 0) -> Context:
    """The host. `cpu(1)` is a different context from `cpu(0)`, on the same cores and memory."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Another context on the host. Its memory is ordinary: a copy to a GPU pins what it needs."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A CUDA device."""
    return Context("gpu", device_id)


def current_context() -> Context:
    """Where this thread makes arrays when no `ctx` is given."""
    return _defaults.stack[-1]


def set_default_context(ctx: Context) -> None:
    """Make `ctx` this thread's default, until the end of the `with` block of a context, if any."""
    if not isinstance(ctx, Context):
        raise ArgumentTypeError(f"set_default_context: ctx must be a Context, not {ctx!r}")
    _defaults.stack[-1] = ctx
    _core.set_default_context(ctx)


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Restart the random generators. Draws that were called for earlier keep their values.

    With `ctx="all"`, devices with different numbers get different sequences. A single context gets
    a sequence that depends on `seed_state` alone. A new process starts as after `seed(0)`.
    """
    state = whole(seed_state, "seed: the state")
    if isinstance(ctx, Context):
        ctx._seed(state % 2**64)
    elif isinstance(ctx, str) and ctx == "all":
        Context._common_seed = state
        for context in list(Context._known.values()):
            context._follow_common_seed()
    else:
        raise ArgumentTypeError(f"seed: ctx must be a Context or 'all', not {ctx!r}")


def whole(value: SupportsIndex, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{what} must be an integer, not {value!r}") from None


_defaults = _Defaults()
