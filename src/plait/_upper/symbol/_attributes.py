"""A node keeps its attributes as text, as MXNet's files do. Text is matched, never evaluated."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from plait.engine._errors import ArgumentError

DTYPE_FLAGS = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
"""The dtypes in the order of the numbers that `__dtype__` holds."""

HINTS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")
"""Annotations that may be written without their underscores."""

_LONGEST_ITEM = 64
_WORDS = {"None": None, "True": True, "true": True, "False": False, "false": False}
_INTEGER = re.compile(r"[-+]?\d{1,30}L?")  # Python 2 wrote 3L
_REAL = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)


def is_annotation(key: str) -> bool:
    """Whether it describes the node, as `__lr_mult__` does, and is no argument of its operator."""
    return key.startswith("__") and key.endswith("__")


def as_texts(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {f"__{key}__" if key in HINTS else key: as_text(v) for key, v in attributes.items()}


def as_text(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, tuple | list | range):
        return f"({', '.join(map(as_text, value))}{',' * (len(value) == 1)})"
    return np.dtype(value).name if isinstance(value, type | np.dtype) else str(value)


def parse(text: str) -> Any:
    """A number, a bool, None or a flat tuple of those. Any other text stays text."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("()", "[]"):
        return _parse_item(text)
    inner = text[1:-1].strip().removesuffix(",")
    return tuple(_parse_item(item.strip()) for item in inner.split(",")) if inner else ()


def _parse_item(text: str) -> Any:
    if len(text) > _LONGEST_ITEM:
        raise ArgumentError(f"an attribute is too long: {text[:_LONGEST_ITEM]}...")
    if _INTEGER.fullmatch(text):
        return int(text.removesuffix("L"))
    return float(text) if _REAL.fullmatch(text) else _WORDS.get(text, text)


def sizes(value: Any) -> tuple[int, ...]:
    """A parsed attribute as a shape. An unknown size, which MXNet writes as 0 or -1, is 0."""
    given = () if value is None else value if isinstance(value, tuple | list) else (value,)
    if not all(size is None or isinstance(size, int | np.integer) for size in given):
        raise ArgumentError(f"a shape must be a tuple of integers, not {value!r}")
    return tuple(max(int(size or 0), 0) for size in given)
