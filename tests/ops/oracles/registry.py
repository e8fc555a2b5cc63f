"""How an oracle is registered and called."""

import inspect
from typing import Any, NamedTuple

import numpy as np


class Oracle(NamedTuple):
    evaluate: Any
    """`evaluate(operator, call)` gives the results, then the new values of updated arguments."""
    tolerance: dict
    """Replaces the operator's `epsilons` and `cancels`, if the oracle rounds in another order."""


ORACLES = {}


def oracle(*names, **tolerance):
    """The function is given the arguments that it names, as the rule would receive them."""

    def register(function):
        def evaluate(operator, call):
            bound = inspect.signature(operator.rule).bind(*call.args, **call.kwargs)
            bound.apply_defaults()
            return function(*(bound.arguments[n] for n in inspect.signature(function).parameters))

        ORACLES.update(dict.fromkeys(names, Oracle(evaluate, tolerance)))
        return function

    return register


def wide(values):
    return values.astype(np.float64)


def shaped_as_mxnet(values, dtype):
    """MXNet gives one number the shape (1,)."""
    return np.atleast_1d(values).astype(dtype)
