"""`plait run --numpy` puts this folder on PYTHONPATH, so Python runs this file as it starts.

`sys.modules` keeps the real NumPy. Only what an import gives to the program's own files changes.
Plait is not imported before that, since a script may first set environment variables.
"""

import builtins
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_import, _import_module = builtins.__import__, importlib.import_module
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def _is_redirected(name: str, importer: dict[str, Any]) -> bool:
    return name.partition(".")[0] == "numpy" and _is_own(importer)


def _is_own(importer: dict[str, Any]) -> bool:
    package, file = str(importer.get("__name__")).partition(".")[0], importer.get("__file__")
    if package in ("__main__", "__mp_main__"):
        return True
    if package in ("numpy", "plait") or not isinstance(file, str):
        return False
    return "-packages/" not in file and not file.startswith(_STANDARD_LIBRARY)


def _stand_in_for(name: str) -> Any:
    return _import_module("plait.np._trial").stand_in_for(name)


def _import_statement(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    module = _import(name, globals, locals, fromlist, level)
    importer = globals or sys._getframe(1).f_globals
    if level == 0 and _is_redirected(name, importer):
        module = _stand_in_for(name if fromlist else "numpy")
    if "pandas" in sys.modules and "plait.np._trial" in sys.modules and _is_own(importer):
        _import_module("plait.np._trial.hooks").adapt_pandas()
    return module


def _import_by_name(name: str, package: str | None = None) -> Any:
    module = _import_module(name, package)
    return _stand_in_for(name) if _is_redirected(name, sys._getframe(1).f_globals) else module


def _run_hidden_sitecustomize() -> None:
    others = [each for each in sys.path if each != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


builtins.__import__, importlib.import_module = _import_statement, _import_by_name
_run_hidden_sitecustomize()
