"""Operators that create, copy, join and rearrange arrays."""
