"""`mx.sym`: graphs of the operators of `nd`, which are saved and loaded in MXNet's format.

Gluon and `Module` use three private functions:

- `_compile(symbol, names=None)` returns a callable from a list of arrays, one for each of `names`,
  to the list of the symbol's outputs. `names` defaults to `symbol.list_inputs()`. It may have names
  that the graph does not use, and may leave out `_label_names`. The callable makes ordinary calls,
  so autograd records it. It drops each temporary after its last use, and replays natively.
- `_deduce_shapes(symbol, shapes, dtypes=None)` takes the shapes of some variables by name, and
  returns those of all the variables that follow from them.
- `_label_names(symbol)` is the set of variables that only the gradients of loss layers need.
"""

from plait import _mxnet
from plait._upper.symbol import _functions, _running, contrib, image, linalg, random
from plait._upper.symbol import _internal as _internal
from plait._upper.symbol._creation import Group, load, load_json, var
from plait._upper.symbol._operators import LEGACY as _LEGACY
from plait._upper.symbol._symbol import Symbol

Variable = var

_compile = _running.compile_symbol
_deduce_shapes = _running.deduce_shapes
_label_names = _running.label_names

_FUNCTIONS: dict[str, _functions.Function] = {
    **_functions.functions_of(""),
    **{name: _functions.function_for(name, name, f.__doc__) for name, f in _LEGACY.items()},
    "full": _functions.full,
    "hypot": _functions.hypot,
    "split_v2": _functions.split_v2,
}
_FUNCTIONS["pow"] = _FUNCTIONS["power"]
_functions.add_methods(_FUNCTIONS)

__all__ = ["Group", "Symbol", "Variable", "load", "load_json", "var"]
__all__ += ["contrib", "image", "linalg", "random"]
__all__ += sorted(_FUNCTIONS)

globals().update(_FUNCTIONS)

__getattr__ = _mxnet.module_getattr(__name__)
