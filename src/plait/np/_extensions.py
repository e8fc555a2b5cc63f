"""Keywords that a rule lacks, such as `where=`, and that Python code around its operator adds."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from plait.engine._errors import ArgumentTypeError


class Extension(NamedTuple):
    """Takes over the calls of an operator that have one of `keywords`, or `order="F"`.

    Such a call is never cached, so the others pay nothing for it.
    """

    call: Callable[..., Any]
    """It is given the function, the rule's own `BoundArguments`, and each of the keywords."""
    keywords: dict[str, Any]
    """The parameters that the rule lacks, with their defaults."""

    def parameters(self) -> list[inspect.Parameter]:
        kind = inspect.Parameter.KEYWORD_ONLY
        return [inspect.Parameter(name, kind, default=x) for name, x in self.keywords.items()]

    def takes(self, rule: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if any(name in kwargs for name in self.keywords):
            return True
        order = dict(zip(rule.parameters, args, strict=False), **kwargs).get("order")
        return "order" in rule.parameters and isinstance(order, str) and order == "F"

    def run(
        self,
        name: str,
        function: Callable[..., Any],
        rule: inspect.Signature,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        own = dict(kwargs)
        added = {key: own.pop(key, default) for key, default in self.keywords.items()}
        try:
            arguments = rule.bind(*args, **own)
        except TypeError as error:
            raise ArgumentTypeError(f"np.{name}: {error}") from None
        return self.call(function, arguments, **added)


EXTENSIONS: dict[str, Extension] = {}
"""By the operator's name. `_composed.keywords` fills it in."""
