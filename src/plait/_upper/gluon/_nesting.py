"""A block's inputs and outputs may be nested lists of arrays. A graph's are one flat list."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves(value: Any) -> list[Any]:
    """Everything in `value` that is not a list or a tuple, in order."""
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """`value`, with each leaf replaced by what `function` makes of it."""
    if isinstance(value, list | tuple):
        items = [mapped(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


def refilled(layout: Any, items: Iterator[Any]) -> Any:
    """`layout`, with each leaf other than None replaced by the next of `items`."""
    return mapped(lambda leaf: None if leaf is None else next(items), layout)
