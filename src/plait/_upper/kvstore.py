"""`mx.kv`: arrays by key, which sum what devices and MPI ranks push to them."""

import importlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from plait import autograd
from plait import ndarray as nd
from plait._atomic import write_atomically
from plait._upper._host import as_list, as_nd
from plait._upper.optimizer import Optimizer, Updater
from plait.engine._errors import ArgumentError, UnsupportedError

__all__ = ["KVStore", "create"]

_LOCAL = (
    *("local", "device", "nccl"),
    *("local_allreduce_cpu", "local_allreduce_device", "local_update_cpu"),
)
_DISTRIBUTED = ("dist", "dist_sync", "dist_device_sync", "dist_sync_device")
_NO_SERVERS = "Plait has no parameter servers. Use 'dist_sync', and start the script with mpiexec"


class KVStore:
    """Each method takes a key or a list of keys, and for each an array or one for each device.

    In a distributed store every rank must make the same calls in the same order. Nothing waits,
    and work is queued in the order of the calls, so `priority` has nothing to decide.
    """

    def __init__(self, name: str = "local") -> None:
        self.type = name.lower()
        self._dist: Any = None
        if self.type in _DISTRIBUTED:
            if "DMLC_ROLE" in os.environ:
                raise UnsupportedError(f"DMLC_ROLE is set, but {_NO_SERVERS}")
            self._dist = importlib.import_module("plait.dist")  # which joins the other ranks
        elif "async" in self.type or self.type in ("horovod", "byteps"):
            raise UnsupportedError(f"there is no {name!r} kvstore: {_NO_SERVERS}")
        elif self.type not in _LOCAL:
            raise ArgumentError(f"no kvstore is named {name!r}. Use local, device or dist_sync")
        self._values: dict[Any, Any] = {}
        self._updater: Any = None

    @property
    def rank(self) -> int:
        """This process's number."""
        return self._dist.rank() if self._dist else 0

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        return self._dist.size() if self._dist else 1

    @staticmethod
    def is_capable(capability: str) -> bool:
        """Whether it can run an "optimizer", which is the only capability."""
        if capability.lower() != "optimizer":
            raise ArgumentError(f"there is no capability named {capability!r}")
        return True

    def init(self, key: Any, value: Any) -> None:
        """Gives new keys their first values: those of rank 0."""
        for each, arrays in _by_key(key, value):
            if each in self._values:
                raise ArgumentError(f"the key {each!r} has a value already")
            self._values[each] = arrays[0].detach().copy()
            self._replicate([self._values[each]])

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """The sum over devices and ranks replaces the value, or is the optimizer's gradient."""
        with autograd.pause():
            for each, arrays in _by_key(key, value):
                stored = self._stored(each, arrays)
                total = arrays[0].copyto(stored.context)
                self._sum_into(total, arrays[1:])
                if self._updater is None:
                    total.copyto(stored)
                else:
                    self._updater(each, total, stored)

    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copies the values to `out`."""
        if out is None:
            raise ArgumentError("pull needs out, the arrays to copy to")
        with autograd.pause():
            for each, arrays in _by_key(key, out):
                stored = self._stored(each, arrays)
                for array in arrays:
                    stored.copyto(array)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """`push`, and then `pull` into `out`, or else into `value`."""
        self.push(key, value)
        self.pull(key, value if out is None else out)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, and then `pull`."""
        self.init(key, value)
        self.pull(key, out)

    def row_sparse_pull(self, *args: Any, **kwargs: Any) -> None:
        """Is refused."""
        raise UnsupportedError("Plait has no sparse storage. Use pull")

    def set_gradient_compression(self, compression_params: Any) -> None:
        """Is refused."""
        raise UnsupportedError("Plait does not compress gradients. Leave out compression_params")

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Makes `push` update the values. Each rank runs its own optimizer."""
        self._set_updater(Updater(optimizer))

    def save_optimizer_states(self, fname: Any, dump_optimizer: bool = False) -> None:
        """Writes the pickle of `Updater.get_states`."""
        states = self._optimizing().get_states(dump_optimizer)
        write_atomically(fname, lambda file: file.write(states))

    def load_optimizer_states(self, fname: Any) -> None:
        """Reads such a file. A pickle can run code, so load only files that you trust."""
        self._optimizing().set_states(Path(fname).read_bytes())

    def _set_updater(self, updater: Any) -> None:
        """MXNet's tutorials call this, with a function of a key, the sum and the value."""
        self._updater = updater

    def _optimizing(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise ArgumentError("this kvstore has no optimizer. Call set_optimizer first")
        return self._updater

    def _stored(self, key: Any, arrays: list[Any]) -> Any:
        if key not in self._values:
            raise ArgumentError(f"the key {key!r} has no value yet. Call init first")
        stored = self._values[key]
        for array in arrays:
            if array.shape != stored.shape:
                raise ArgumentError(f"{key!r} has the shape {stored.shape}, not {array.shape}")
        return stored

    def _sum_into(self, total: Any, others: list[Any]) -> None:
        if others:
            nd.add_n(total, *(each.as_in_context(total.context) for each in others), out=total)
        if self._dist:
            self._dist.allreduce(total)

    def _replicate(self, arrays: list[Any]) -> None:
        """Gives all the arrays the values that the first has on rank 0."""
        if self._dist:
            self._dist.broadcast(arrays[0])
        for other in arrays[1:]:
            arrays[0].copyto(other)


def _by_key(key: Any, value: Any) -> Iterator[tuple[Any, list[Any]]]:
    keys, values = (key, as_list(value)) if isinstance(key, list | tuple) else ([key], [value])
    if len(keys) != len(values):
        raise ArgumentError(f"there are {len(keys)} keys, but {len(values)} values")
    for each, arrays in zip(keys, values, strict=True):
        yield each, [as_nd(array) for array in as_list(arrays)]


def create(name: str = "local") -> KVStore:
    """A store for this process's devices, or with "dist_sync" for all the ranks of `plait.dist`."""
    return KVStore(name)
