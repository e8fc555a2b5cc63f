"""The operators whose names in files start with an underscore, such as `_rnn_param_concat`."""

from plait._upper.symbol._functions import Function, function_for
from plait._upper.symbol._operators import find_operator
from plait.engine._errors import ArgumentError


def __getattr__(name: str) -> Function:
    try:
        find_operator(name)
    except ArgumentError as error:
        raise AttributeError(str(error)) from None
    return function_for(name, name)
