"""Well-known networks, whose parameters have the names and shapes that MXNet's files hold."""

from plait._upper.gluon.model_zoo import model_store, vision

__all__ = ["model_store", "vision"]
