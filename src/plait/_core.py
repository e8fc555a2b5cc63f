"""Python imports the compiled module of this name instead, wherever that has been built.

This file also lets the import linter see `_core`, since it reads only Python source.
"""

raise ImportError(
    "Plait's compiled module is missing. Install Plait with pip, or run `make build` in a checkout"
)
