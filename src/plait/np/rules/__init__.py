"""The rules behind `plait.np`. They read NumPy's arguments, and build on the families' plans.

face        what these rules pass to `declare`
promotion   NumPy's dtypes, and how they combine
options     readers for `device` and `order`
adapting    changes to the inputs or the result of any plan, within its own task

The other modules hold the rules. Importing this package declares them all.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
