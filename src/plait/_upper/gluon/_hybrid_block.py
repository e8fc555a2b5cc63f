"""HybridBlock: a block that runs on arrays, or is traced with symbols and then runs as a graph."""

import os
from typing import Any

from plait import _core, npx
from plait import ndarray as nd
from plait import np as plait_np
from plait._upper import numpy, numpy_extension, symbol
from plait._upper.gluon._block import Block
from plait._upper.gluon._graph import Graph
from plait._upper.gluon._loading import FilePath
from plait._upper.gluon._nesting import leaves, mapped
from plait._upper.gluon.parameter import ParameterDict
from plait.engine._errors import ArgumentTypeError, PlaitError, UnsupportedError
from plait.ops.core.gradients import as_class


class HybridBlock(Block):
    """A subclass defines `hybrid_forward(F, x, ...)`, which gets its parameters by keyword.

    `F` is `nd`. After `hybridize()` it is `sym`, and the method runs only to make a graph: once
    for each arrangement of the arguments, and each mode of autograd.
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self._active = False
        self._clear_cached_op()

    def _clear_cached_op(self) -> None:
        self._graphs: dict[Any, Graph] = {}
        self._last_key: Any = None

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise ArgumentTypeError(
                f"The children of a HybridBlock must be HybridBlocks, and {type(block).__name__} "
                "is not. In place of Sequential, use HybridSequential"
            )
        super().register_child(block, name)
        self._clear_cached_op()

    def hybridize(self, active: bool = True, backend: str | None = None, **kwargs: Any) -> None:
        """From now on, run as a graph. Options such as `static_alloc` change no result."""
        if backend is not None:
            raise UnsupportedError(f"hybridize: Plait has no graph back ends, such as {backend!r}")
        self._active = active
        self._clear_cached_op()
        super().hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """What calling the block computes, with the operators of `F`."""
        raise NotImplementedError(f"{type(self).__name__} does not define hybrid_forward")

    def forward(self, x: Any, *args: Any) -> Any:
        args = (x, *args)
        first: Any = x if isinstance(x, _TENSORS) else self._first_tensor(args)
        if isinstance(first, symbol.Symbol):
            return self._on_symbols(args)
        if isinstance(first, nd.NDArray):
            return self._on_arrays(args, first)
        if self._is_built_in():
            outputs = self._on_arrays(_converted(args, nd.NDArray), first.as_nd_ndarray())
        else:  # a graph would give its methods and operators the meaning that they have in nd
            outputs = self._call_directly(_WithNumPy(first), args, first)
        return _converted(outputs, type(first))

    def _first_tensor(self, args: tuple[Any, ...]) -> Any:
        for leaf in leaves(args):
            if isinstance(leaf, _TENSORS):
                return leaf
        kinds = ", ".join(type(leaf).__name__ for leaf in leaves(args))
        raise ArgumentTypeError(f"{self.name} needs an array or a symbol, but was given {kinds}")

    def _is_built_in(self) -> bool:
        """Whether it runs only Plait's own code, which is written for `nd` arrays."""
        methods = type(self).forward, type(self).hybrid_forward
        is_ours = all(method.__module__.startswith("plait.") for method in methods)
        return is_ours and all(child._is_built_in() for child in self._children.values())

    def _on_symbols(self, args: tuple[Any, ...]) -> Any:
        variables = {name: parameter.var() for name, parameter in self._reg_params.items()}
        with self.name_scope():
            return self.hybrid_forward(symbol, *args, **variables)

    def _on_arrays(self, args: tuple[Any, ...], first: Any) -> Any:
        if not self._active:
            return self._call_directly(nd, args, first)
        is_plain = _PLAIN.issuperset(map(type, args))  # the usual call, with nothing to take apart
        kinds = len(args) if is_plain else repr(mapped(self._kind_of, args))
        key = kinds, _core.is_training(), _core.is_recording()
        if key not in self._graphs:
            self._graphs[key] = self._trace(args)
        if key != self._last_key:  # setting an attribute of a block is slow
            self._last_key = key
        arrays = args if is_plain else [a.as_nd_ndarray() for a in leaves(args) if a is not None]
        return self._graphs[key](arrays)

    def _kind_of(self, argument: Any) -> bool:
        if argument is not None and not isinstance(argument, _core.Array):
            raise ArgumentTypeError(
                f"{self.name} is hybridized, so it takes only arrays, None and lists of them, "
                f"not {type(argument).__name__}"
            )
        return argument is None

    def _call_directly(self, F: Any, args: tuple[Any, ...], first: Any) -> Any:
        ctx, parameters = first.context, self._reg_params
        if any(parameter._deferred_init for parameter in parameters.values()):
            if not all(parameter._has_shape() for parameter in parameters.values()):
                self.infer_shape(*args)
            for parameter in (*parameters.values(), *self.params.values()):
                parameter._finish_deferred_init()
        kind = nd.NDArray if F is nd else type(first)
        arrays = {name: as_class(each.data(ctx), kind) for name, each in parameters.items()}
        with ctx:
            return self.hybrid_forward(F, *args, **arrays)

    def _trace(self, args: tuple[Any, ...]) -> Graph:
        count = len(_arrays_in(args))
        names = ["data"] if count == 1 else [f"data{at}" for at in range(count)]
        variables = map(symbol.var, names)
        inputs = mapped(lambda a: next(variables) if isinstance(a, _core.Array) else a, args)
        return Graph(names, self._on_symbols(inputs), self.collect_params())

    def infer_shape(self, *args: Any) -> None:
        """Fill in the unknown sizes of the parameters, for these inputs. Nothing is computed."""
        self._trace(args).deduce_shapes(_arrays_in(args))

    def _graph_to_export(self) -> Graph:
        if self._last_key is None:
            raise PlaitError(
                f"export: {self.name} has no graph. Call hybridize(), and then run it once. "
                "A hybrid_forward of your own becomes a graph only when it is given nd arrays"
            )
        return self._graphs[self._last_key]

    def export(
        self, path: FilePath, epoch: int = 0, remove_amp_cast: bool = True
    ) -> tuple[str, str]:
        """Save the graph of the last call as `path-symbol.json` and `path-0000.params`.

        Returns those names. The inputs are named `data`, or `data0`, `data1` and so on.
        """
        files = f"{os.fspath(path)}-symbol.json", f"{os.fspath(path)}-{epoch:04d}.params"
        self._graph_to_export().save(*files, remove_amp_cast)
        return files


class _WithNumPy:
    """`F` for an `np` array: the operators of `nd`, with the array's own `F.np` and `F.npx`."""

    def __init__(self, array: Any) -> None:
        is_mxnets = isinstance(array, numpy.ndarray)
        self.np, self.npx = (numpy, numpy_extension) if is_mxnets else (plait_np, npx)

    def __getattr__(self, name: str) -> Any:
        return getattr(nd, name)


_PLAIN = frozenset([nd.NDArray])
_TENSORS = (_core.Array, symbol.Symbol)


def _arrays_in(value: Any) -> list[Any]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, _core.Array)]


def _converted(value: Any, kind: Any) -> Any:
    return mapped(lambda x: as_class(x, kind) if isinstance(x, _core.Array) else x, value)
