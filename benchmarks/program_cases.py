"""Finds the whole programs, which are the files in the folders of whole_programs/.

Those in small_calls/ are bound by scalars or small calls, and those in arrays/ work on whole
arrays. Each file has the line `import numpy as np`, and these names:

- `inputs(rng, size)` gives the arguments of `main`. It always runs on NumPy, and is not timed.
- `main` is the program. It returns its results, and leaves its arguments unchanged.
- `SIZE` makes NumPy take 30 to 200 ms. `TEST_SIZE` is for the tests.
- `TOLERANCE` is optional, and replaces the default of `check_agreement`.
"""

from pathlib import Path

import numpy as np
from porting import load

PROGRAMS = {path.stem: path for path in sorted(Path(__file__).parent.glob("whole_programs/*/*.py"))}


def kind_of(name):
    return PROGRAMS[name].parent.name.replace("_", " ")


def tolerance_of(name):
    return getattr(load(PROGRAMS[name]), "TOLERANCE", None)


def inputs_of(name, small=False):
    program = load(PROGRAMS[name])
    return program.inputs(np.random.default_rng(0), program.TEST_SIZE if small else program.SIZE)


def function_of(peer, name):
    return peer.port(PROGRAMS[name], "main")
