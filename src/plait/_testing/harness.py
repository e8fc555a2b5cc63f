"""The surroundings of a test."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any, Self

from plait.engine._errors import ArgumentError


@contextmanager
def environment(*args: Any) -> Iterator[None]:
    """A block or a decorator that sets variables, given as `name, value` or as a dict.

    None removes a variable.
    """

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    if len(args) != 2 and not (len(args) == 1 and isinstance(args[0], Mapping)):
        raise ArgumentError(f"environment: give a name and a value, or a dict, not {args}")
    wanted = dict([args]) if len(args) == 2 else args[0]
    before = {name: os.environ.get(name) for name in wanted}
    try:
        apply(wanted)
        yield
    finally:
        apply(before)


@contextmanager
def discard_stderr() -> Iterator[None]:
    """A block in which the process's standard error goes nowhere."""
    sys.stderr.flush()
    with open(os.devnull, "w") as nowhere, open(os.dup(2), "w") as original:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(original.fileno(), 2)


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that calls a test up to `n` times, until none of its assertions fails."""
    if n < 1:
        raise ArgumentError(f"retry: n must be at least 1, not {n}")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(test)
        def call(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                with suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return call

    return decorate


class DummyIter:
    """A data iterator that gives the first batch of `real_iter` for ever."""

    def __init__(self, real_iter: Any) -> None:
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.batch_size, self.the_batch = real_iter.batch_size, next(real_iter)

    def __iter__(self) -> Self:
        return self

    def next(self) -> Any:
        return self.the_batch

    __next__ = next

    def reset(self) -> None:
        """It has no position, so this does nothing."""
