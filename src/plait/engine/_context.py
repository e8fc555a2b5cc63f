"""Contexts name devices. Each device also has a random generator."""

from collections.abc import Callable
from typing import Any, ClassVar, SupportsIndex

from plait import _core
from plait.engine._errors import ArgumentError, ArgumentTypeError, as_integer
from plait.engine._modes import F, decorate

_TYPE_IDS = {"cpu": 1, "gpu": 2, "cpu_pinned": 3, "cpu_shared": 5}
_KEY_SPACING = 0x9E3779B97F4A7C15  # keeps the devices' keys far from those of other small seeds


class Context(_core.Device):
    """A device, such as `cpu(0)`. As a block or a decorator, it is the default for new arrays.

    Any context can be named. Whether it can be used is checked when an array is made on it.
    """

    __module__ = "plait"

    devstr2type: ClassVar[dict[str, int]] = dict(_TYPE_IDS)
    devtype2str: ClassVar[dict[int, str]] = {number: name for name, number in _TYPE_IDS.items()}
    _get_default = staticmethod(lambda: current_context())  # these two serve `default_ctx`
    _set_default = staticmethod(lambda context: set_default_context(context))

    # There is one object for each device, for ever, so the core can compare them by address.
    _known: ClassVar[dict[tuple[str, int], "Context"]] = {}
    _common_seed: ClassVar[int] = 0

    _name: tuple[str, int]
    _is_seeded = False  # by `seed`, which sets it on one context or on the class
    _empty_gpu_cache: Callable[[], None] | None = None  # set while its GPU is open

    def __new__(cls, device_type: "str | Context", device_id: SupportsIndex = 0) -> "Context":
        if isinstance(device_type, Context):
            return device_type
        if not isinstance(device_type, str) or device_type not in _TYPE_IDS:
            raise ArgumentError(
                f"Context: the type must be one of {', '.join(_TYPE_IDS)}, not {device_type!r}"
            )
        name = device_type, as_integer(device_id, "Context: the device number")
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
        """Free a GPU's memory that no array or unfinished task uses. On the host, do nothing."""
        if self._empty_gpu_cache is not None:
            self._empty_gpu_cache()

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Context, self._name

    def __call__(self, function: F) -> F:
        return decorate(self, function)

    def _follow_common_seed(self) -> None:
        self._seed((Context._common_seed + self.device_id * _KEY_SPACING) % 2**64)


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
    """Where arrays are made when no `ctx` is given."""
    return _core.default_context() or _HOST


def set_default_context(ctx: Context) -> None:
    """Make `ctx` the default of this thread or task, until the end of an enclosing `with ctx`."""
    if not isinstance(ctx, Context):
        raise ArgumentTypeError(f"set_default_context: ctx must be a Context, not {ctx!r}")
    _core.set_default_context(ctx)


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Restart the random generators. Draws that are already queued keep their values.

    With `ctx="all"`, devices with different numbers get different sequences. A single context gets
    a sequence that depends on `seed_state` alone. A new process starts as after `seed(0)`.
    """
    state = as_integer(seed_state, "seed: the state")
    if isinstance(ctx, Context):
        ctx._seed(state % 2**64)
        ctx._is_seeded = True
    elif isinstance(ctx, str) and ctx == "all":
        Context._common_seed, Context._is_seeded = state, True
        for context in list(Context._known.values()):
            context._follow_common_seed()
    else:
        raise ArgumentTypeError(f"seed: ctx must be a Context or 'all', not {ctx!r}")


_HOST = cpu()
