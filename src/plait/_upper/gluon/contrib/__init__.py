"""Gluon's less common layers."""

from plait._upper.gluon.contrib import nn

__all__ = ["nn"]
