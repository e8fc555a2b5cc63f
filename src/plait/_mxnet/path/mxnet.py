"""`plait run` puts this folder on PYTHONPATH, where `import mxnet` finds it before any real one."""

import sys

from plait import compat

del sys.modules[__name__]
compat.install()
