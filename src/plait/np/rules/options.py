"""Reads the arguments that many of NumPy's functions share: `device`, `order` and `out`."""

from plait.engine._context import Context, cpu, current_context
from plait.engine._errors import UnsupportedError
from plait.ops.core import attributes
from plait.ops.core.specs import Spec


def context_of(device: object, default: Context | None = None) -> Context:
    if device is None:
        return default or current_context()
    if isinstance(device, Context):
        return device
    if isinstance(device, str) and device == "cpu":  # NumPy's one device
        return cpu()
    raise attributes.wrong_type("device", "a Context, such as plait.cpu()", device)


def check_order(order: object, allowed: tuple[str, ...] = ("C", "A", "K")) -> None:
    if order is not None and order not in allowed:
        raise UnsupportedError(f"order must be 'C' or 'F', not {order!r}")


def out_array(out: object) -> Spec | None:
    """NumPy passes a ufunc's `out` as a tuple of one array."""
    if out is None:
        return None
    return attributes.array("out", out[0] if isinstance(out, tuple) and len(out) == 1 else out)
