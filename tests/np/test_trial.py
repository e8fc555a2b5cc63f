"""`plait run --numpy`."""

from support import run_python

SCRIPT = """
import importlib, sys
import numpy, numpy as np, numpy.random, numpy.random as npr, numpy.typing as npt
from numpy import *
from numpy.lib import NumpyVersion
from numpy.random import default_rng, rand
import helper, library

np.random.seed(0)
arrays = [rand(2), npr.randint(9, size=3), library.draw(), default_rng(1).normal(size=2)]
arrays += [numpy.random.RandomState(2).rand(1), helper.np.arange(3), ones(2)]
arrays += [importlib.import_module("numpy").eye(1), __import__("numpy").eye(1)]
np.random.shuffle(arrays[1])
print(*arrays, np.random.choice(["a", "b"]), NumpyVersion(np.__version__).major, npt.NDArray)
print(sys.argv[1:], sys.customized, sys.modules["numpy"] is library.numpy)
print(*(type(each).__module__ for each in arrays), file=sys.stderr)
"""


def test_only_the_programs_own_imports_change_and_the_output_does_not(tmp_path):
    installed = tmp_path / "site-packages"
    installed.mkdir()
    (installed / "library.py").write_text("import numpy\ndef draw(): return numpy.random.rand(2)")
    (installed / "sitecustomize.py").write_text("import sys; sys.customized = True")
    (tmp_path / "helper.py").write_text("import numpy as np")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    original, trial = (
        run_python(*command, script, "--flag", PYTHONPATH=str(installed))
        for command in ([], ["-m", "plait", "run", "--numpy"])
    )
    assert trial.stdout == original.stdout != ""
    assert trial.stderr.split() == ["plait.np"] * 2 + ["numpy"] + ["plait.np"] * 6
