"""Prints MXNet's public names, for Plait to tell a name that it lacks from a typo.

With MXNet 1.9.1 installed: python scripts/mxnet_names.py > src/plait/_mxnet/names.txt
"""

import pkgutil
from operator import attrgetter
from types import ModuleType

import mxnet
import mxnet.contrib.amp

NAMESPACES = [
    "mxnet",
    "mxnet.attribute",
    "mxnet.autograd",
    "mxnet.callback",
    "mxnet.context",
    "mxnet.contrib",
    "mxnet.contrib.amp",
    "mxnet.contrib.text",
    "mxnet.executor",
    "mxnet.gluon",
    "mxnet.gluon.contrib",
    "mxnet.image",
    "mxnet.io",
    "mxnet.model",
    "mxnet.module",
    "mxnet.name",
    "mxnet.ndarray",
    "mxnet.ndarray.NDArray",
    "mxnet.ndarray.contrib",
    "mxnet.ndarray.image",
    "mxnet.ndarray.linalg",
    "mxnet.ndarray.random",
    "mxnet.operator",
    "mxnet.random",
    "mxnet.recordio",
    "mxnet.registry",
    "mxnet.rnn",
    "mxnet.symbol",
    "mxnet.symbol.contrib",
    "mxnet.symbol.image",
    "mxnet.symbol.linalg",
    "mxnet.symbol.random",
    "mxnet.test_utils",
    "mxnet.visualization",
]


def is_own(namespace, name):
    """Not something that the module merely imported for its own use."""
    value = getattr(namespace, name)
    if isinstance(value, ModuleType):
        return value.__name__.startswith(f"{namespace.__name__}.")
    if isinstance(namespace, type) or hasattr(namespace, "__path__"):
        return True
    home = getattr(value, "__module__", None) or ""
    is_sampler = namespace is mxnet.random and home == "mxnet.ndarray.random"
    return home == namespace.__name__ or is_sampler or name in getattr(namespace, "__all__", ())


def public_names(namespace):
    names = {name for name in dir(namespace) if name[0] != "_" and is_own(namespace, name)}
    names |= {module.name for module in pkgutil.iter_modules(getattr(namespace, "__path__", []))}
    return sorted(name for name in names if not name.startswith(("_", "gen_", "libmxnet")))


if __name__ == "__main__":
    for path in NAMESPACES:
        inner = path.partition(".")[2]
        print(path, *public_names(attrgetter(inner)(mxnet) if inner else mxnet))
