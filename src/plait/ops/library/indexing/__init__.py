"""Operators that take arrays of indices."""
