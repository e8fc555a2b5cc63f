"""The operators, a module for each family. Importing this package declares them all.

Some modules declare nothing, and hold what several families are built on: `axes`, `elementwise`,
`layer_checks`, `philox`, `reduction_plans` and `windows`.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
