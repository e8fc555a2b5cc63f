"""Runs a file that was written for NumPy on another library, by changing its one import."""

from types import ModuleType

IMPORT = "\nimport numpy as np\n"


def load(path, library="numpy"):
    """The file as a new module, in which `np` is `library`."""
    source = path.read_text()
    if source.count(IMPORT) != 1:
        raise ValueError(f"{path} must have the line `{IMPORT.strip()}` once")
    module = ModuleType(path.stem)
    source = source.replace(IMPORT, f"\nimport {library} as np\n")
    exec(compile(source, path, "exec"), vars(module))
    return module


def ported(path, name, library):
    """The file's function `name` on `library`. It returns a tuple even if it has one result."""
    function = getattr(load(path, library), name)

    def run(*inputs):
        results = function(*inputs)
        return results if isinstance(results, tuple) else (results,)

    return run
