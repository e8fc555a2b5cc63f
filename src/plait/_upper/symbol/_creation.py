"""The symbols that no operator makes: variables, groups and graphs from files."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from plait._upper.attribute import AttrScope
from plait._upper.symbol._attributes import DTYPE_FLAGS, as_texts, is_annotation
from plait._upper.symbol._graph import Node
from plait._upper.symbol._json import MOST_BYTES, read_graph
from plait._upper.symbol._symbol import Symbol
from plait.engine._errors import ArgumentError, ArgumentTypeError, file_error, named
from plait.ops.core.attributes import choice, dtype_of


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Any = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """An input of a graph. A size of 0 in `shape` is deduced later."""
    if not isinstance(name, str):
        raise ArgumentTypeError(f"var: name must be a string, not {name!r}")
    if stype not in (None, "default"):
        raise ArgumentError(f"var: Plait has no sparse storage, so stype cannot be {stype!r}")
    if plain := [key for key in kwargs if not is_annotation(key)]:
        raise ArgumentError(f"var: an attribute's name must be like __{plain[0]}__")
    if dtype is not None:
        dtype = DTYPE_FLAGS.index(choice("var: dtype", dtype_of(dtype).name, DTYPE_FLAGS))
    given = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": dtype,
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": stype and 0,
    }
    attributes = {key: value for key, value in given.items() if value is not None} | kwargs
    return Symbol([(Node(name, as_texts(AttrScope.current.get(attr) | attributes)), 0)])


def Group(symbols: Iterable[Symbol]) -> Symbol:
    """One symbol with the outputs of all these."""
    members = list(symbols)
    if not members or not all(isinstance(each, Symbol) for each in members):
        raise ArgumentTypeError("Group: expected a list of one or more symbols")
    return Symbol([head for each in members for head in each._heads])


def load(fname: str | os.PathLike[str]) -> Symbol:
    """Reads a `-symbol.json` file from any version of MXNet. Nothing in it is run as code."""
    path = os.fspath(fname)
    try:
        with open(path, "rb") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise file_error(error, "sym.load", path) from None
    with named(f"sym.load: {path}"):
        return Symbol(read_graph(text))


def load_json(json_str: str) -> Symbol:
    """As `load`, from the text of a file."""
    if not isinstance(json_str, str):
        raise ArgumentTypeError(f"load_json: expected a string, not {type(json_str).__name__}")
    with named("sym.load_json"):
        return Symbol(read_graph(json_str))
