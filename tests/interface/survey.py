"""Prints Plait's public interface, a line for each name, as `released.txt` lists it."""

import contextlib
import importlib
import inspect
import io
import re
import sys
from pathlib import Path

import plait
from plait.__main__ import main

MODULES = """
    plait plait.autograd plait.base plait.compat plait.context plait.dist plait.engine plait.nd
    plait.nd.contrib plait.nd.image plait.nd.linalg plait.nd.random plait.np plait.np.random
    plait.np.fft plait.npx plait.profiler plait.random plait.test_utils plait.np.linalg
    plait.callback plait.gluon plait.gluon.contrib.nn plait.gluon.contrib.rnn plait.gluon.data
    plait.gluon.data.vision plait.gluon.data.vision.transforms plait.gluon.loss
    plait.gluon.model_zoo.vision plait.gluon.nn plait.gluon.rnn plait.gluon.utils plait.image
    plait.initializer plait.io plait.kvstore plait.lr_scheduler plait.metric plait.model
    plait.module plait.name plait.operator plait.optimizer plait.symbol plait.util
    plait.contrib.text.utils plait.contrib.text.vocab plait.recordio plait.registry plait.rnn
    plait.visualization
""".split()  # noqa: SIM905
COMMANDS = ["", "doctor", "run", "stress"]
PYTHONS_OWN = {*vars(object), "__replace__"}  # Python 3.13 gives that to named tuples


class Unlisted:
    """Stands for a default that is no literal."""

    def __repr__(self):
        return "..."


def is_literal(value):
    if isinstance(value, tuple):
        return all(map(is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def parameters(function):
    if inspect.isclass(function) and function.__module__ == "plait._core":
        return ""  # from Python 3.13 it would seem to take anything
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # not callable, or native
        return ""
    listed = [
        each.replace(
            annotation=each.empty,
            default=each.default
            if each.default is each.empty or is_literal(each.default)
            else Unlisted(),
        )
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(listed))


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("plait")


def members(cls):
    """Public attributes and special methods, less those that only a built-in base has."""
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    for name in sorted(names):
        member = inspect.getattr_static(cls, name)
        if not name.startswith("_"):
            yield name + parameters(getattr(cls, name, None))
        elif name.endswith("__") and callable(member) and name not in PYTHONS_OWN:
            yield name


def python_names():
    classes = set()
    for path in MODULES:
        module = importlib.import_module(path)
        for name in sorted(getattr(module, "__all__", None) or dir(module)):
            if name.startswith("_"):
                continue
            value = getattr(module, name)
            is_class = inspect.isclass(value)
            yield f"{path}.{name}{'' if is_class and not is_ours(value) else parameters(value)}"
            if is_class and is_ours(value) and value not in classes:
                classes.add(value)
                yield from (f"{path}.{name}.{member}" for member in members(value))


def flags():
    for command in COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
            main([*command.split(), "--help"])
        for flag in re.findall(r"^  (--?[\w-]+)", text.getvalue(), re.MULTILINE):
            yield " ".join(["plait", *command.split(), flag])


def settings(docs):
    """The environment variables that the code reads and the docs name."""
    sources = "".join(path.read_text() for path in Path(plait.__file__).parent.rglob("*.py"))
    pages = "".join(path.read_text() for path in docs.glob("*.md"))
    return sorted(
        set(re.findall(r'"((?:PLAIT|MXNET)_\w+)"', sources)) & set(re.findall(r"\w+", pages))
    )


if __name__ == "__main__":
    print(*python_names(), *flags(), *settings(Path(sys.argv[1])), sep="\n")
