"""The cases in cases.txt, and their inputs. Both Plait's and PyTorch's environments import this."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

FOLDER = Path(__file__).parent
RECORDING = FOLDER / "pytorch.json"
DTYPES = ("float16", "float32", "float64")

inf, nan = np.inf, np.nan

# The square of a large number overflows, and that of its reciprocal underflows.
LARGE = {"float16": 2.0**9, "float32": 2.0**100, "float64": 2.0**700}


class Case(NamedTuple):
    inputs: str
    """The name of the function below that gives its samples."""
    scale: str
    ours: list[str]
    theirs: str
    exact: str

    @property
    def key(self):
        return f"{self.inputs}: {self.theirs} | {self.exact}".removesuffix(" | ")

    @property
    def is_elementwise(self):
        return self.inputs in ("numbers", "pairs", "powers")

    def samples(self, dtype):
        """For each call, the values of those variables that the case uses."""
        used = sorted(set(re.findall(r"\b[xy]\b", self.theirs)))
        return [
            {name: np.array(sample["xy".index(name)], dtype) for name in used}
            for sample in globals()[self.inputs](LARGE[dtype], np.finfo(dtype))
        ]

    def head(self, size):
        """The gradient of a result. A selection must not multiply an infinite one by zero."""
        return np.resize([inf if self.inputs == "selections" else 1, -0.5, 0.75, 2, -1.5], size)


def cases():
    found, lines = [], (FOLDER / "cases.txt").read_text().replace("\n    ", " ").splitlines()
    for line in lines:
        if line.startswith("["):
            inputs, _, scale = line[1:-1].partition(", scale ")
        elif line and not line.startswith("#"):
            ours, theirs, exact, *_ = *line.split(" | "), ""
            found.append(Case(inputs, scale or "0", ours.split("; "), theirs, exact))
    return found


def read_recording():
    return json.loads(RECORDING.read_text())


def as_list(results):
    return list(results) if isinstance(results, list | tuple) else [results]


# The inputs. Each function returns a list of samples, and a sample is (x,) or (x, y).


def numbers(large, limits):
    sizes = [limits.smallest_normal / 16, 1 / large, 0.5, 1, 3, 12, 120, large, limits.max, inf]
    return [([0, *sizes, *(-size for size in sizes)],)]


def pairs(large, limits):
    values = [0, limits.smallest_normal / 16, 1 / large, 0.1, 1, -2, large, -large, limits.max]
    return [[grid.ravel() for grid in np.meshgrid(*[[*values, inf, -inf]] * 2)]]


def powers(large, limits):
    bases = [0, limits.smallest_normal / 16, 1 / large, 0.5, 1, -2, large, inf]
    exponents = [0, 0.5, 1, 2, -1, 3, large, inf, -inf]
    return [[grid.ravel() for grid in np.meshgrid(bases, exponents)]]


def selections(large, limits):
    x = [[limits.max, -inf, 0, 1 / large], [inf, -large, 0, limits.smallest_subnormal]]
    return [(x, [[1, 2, 0, 4], [inf, 6, -7, large]])]


def finite_vectors(large, limits):
    plain = np.array([1, -2, 0.5, 3])
    samples = [
        [3, -1, 3, -1],
        [0, 0, 0, 0],
        [2, 0, -3, 1],
        [0, 2, 0, -3],
        plain * large,
        plain / large,
        plain + 8,
        [large, large, large, large],
        [large, 1 / large, 1 / large, 2],
    ]
    return [(x, [0.5, -1, 2, 1.5]) for x in samples]


def vectors(large, limits):
    infinite = [([1, end, -2, 3], [0.5, -1, 2, 1.5]) for end in (inf, -inf)]
    return finite_vectors(large, limits) + infinite


def squarable_vectors(large, limits):
    """Norms add up squares in float64."""
    return vectors(min(large, 2.0**300), limits)


def layer_inputs(large, limits):
    """Layers compute in float32 or wider, where the cubes of these inputs fit."""
    return finite_vectors(min(large, 2.0 ** (max(limits.maxexp, 128) // 4)), limits)


def with_nans(large, limits):
    return [([nan, large, 0, nan],), ([inf, nan, 2, 3],), ([nan, nan, nan, nan],)]


def positive_definite(large, limits):
    x, y = np.array([[4, 1, -1], [1, 3, 0], [-1, 0, 2]]), [[1, 0, 2], [-1, 0, 3], [2, 0, 1]]
    size = 2.0 ** (np.log2(large) // 2)
    return [(x * factor, y) for factor in (1, size, 1 / size)]


def matrices(large, limits):
    singular = [
        [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        [[1, 2, 3], [0, 0, 0], [4, -1, 2]],
        [[1, 2, 3], [2, 4, 6], [3, 6, 9]],
        np.zeros((3, 3)),
    ]
    regular = [x for x, _ in positive_definite(large, limits)]
    return [(x,) for x in (*regular, *singular, regular[2] @ np.diag([1, 1, 0]))]
