"""What the installed CuPy has, and what it takes. Asking needs no GPU."""

import inspect
import re
from functools import reduce

import cupy

ANY_KEYWORD = "**"


def find(dotted):
    return reduce(getattr, dotted.split("."), cupy)


def parameters(function):
    """Their names, in order. Compiled functions have them only in the docstring's first line."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        line = function.__doc__.strip().partition("\n")[0]
        declared = line[line.index("(") + 1 : line.rindex(")")]
        parts = re.sub(r"\([^()]*\)", "", declared).split(",")
        # Such as "size_t size", "stream=None" and "code: str".
        names = [re.split("[=:]", part)[0].split()[-1] for part in parts if part.strip()]
        names = [ANY_KEYWORD if name.startswith("**") else name.lstrip("*") for name in names]
    else:
        found = signature.parameters.values()
        names = [ANY_KEYWORD if each.kind is each.VAR_KEYWORD else each.name for each in found]
    return [name for name in names if name not in ("self", "", "/")]


def keywords(function):
    """Those that a function takes. A `**kwargs` vouches for none."""
    if isinstance(function, cupy.ufunc) or function is cupy.matmul:
        return {"out", "dtype", "casting"}  # which `test_cupy_names` confirms by calling them
    return set(parameters(function)) - {ANY_KEYWORD}
