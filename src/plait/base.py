"""The base of Plait's errors, also under MXNet's name for it."""

from plait.engine._errors import PlaitError

MXNetError = PlaitError

__all__ = ["MXNetError", "PlaitError"]
