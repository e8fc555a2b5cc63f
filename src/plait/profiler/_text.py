"""Formats names, source lines, times and tables."""

import linecache
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from plait.engine._trace import Access, Line


def printable(text: str, width: int = 200) -> str:
    """Escapes line breaks and other control characters, and cuts the text to `width`."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def format_duration(seconds: float) -> str:
    for unit, size in (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)):
        if (value := seconds / size) < 999.5 or unit == "s":
            break
    decimals = 0 if unit == "ns" or value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:.{decimals}f} {unit}"


def with_noun(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_location(line: Line) -> str:
    return f"{printable(PurePath(line.file).name, 40)}:{line.number}"


def source_text(line: Line) -> str:
    return linecache.getline(line.file, line.number).strip()


def describe_arrays(accesses: Iterable[Access], *, written: bool) -> str:
    """Lists what a task reads or writes, as in `float32[3, 4] on cpu(0), Var`."""
    return ", ".join(
        _describe_array(*access[-3:]) for access in accesses if access.writes == written
    )


@lru_cache(maxsize=1024)
def _describe_array(shape: tuple[int, ...] | None, dtype: object, context: object) -> str:
    return "Var" if shape is None else f"{dtype}{list(shape)} on {context}"


class Table(NamedTuple):
    headings: list[str]
    alignment: str
    """A `<` or `>` for each column."""
    rows: list[list[str]]
    omitted: int

    def __str__(self) -> str:
        widths = [max(map(len, column)) for column in zip(self.headings, *self.rows, strict=True)]
        lines = [
            "  ".join(
                f"{cell:{side}{width}}"
                for cell, side, width in zip(row, self.alignment, widths, strict=True)
            ).rstrip()
            for row in (self.headings, ["-" * width for width in widths], *self.rows)
        ]
        return "\n".join(lines + [f"... and {self.omitted:,} more"] * bool(self.omitted))
