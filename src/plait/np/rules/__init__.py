"""The rules behind `plait.np`. They read NumPy's arguments, and reuse the plans of `ops.library`.

face        what these rules pass to `declare`
promotion   NumPy's dtypes, and how they combine
options     readers for `device`, `order` and `out`
adapting    promotion and `out=` for any plan

The other modules hold the rules. Importing this package declares them all.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
