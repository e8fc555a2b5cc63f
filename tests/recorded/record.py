"""Records what MXNet gives for the cases. `make record-mxnet` runs it in an environment of its own.

`FAMILIES="elementwise window_sweep"` records only those. A family is a file in cases/.
"""

import inspect
import json
import re
import sys
from operator import attrgetter

import mxnet
import window_sweep
from evaluate import cases_of, evaluate, families, results_file


def encoded(array):
    """With the fewest digits that give back the same values."""
    values = array.ravel()
    listed = [float(str(value)) for value in values] if array.dtype.kind == "f" else values.tolist()
    return [array.dtype.name, array.shape, listed]


def outcome(case):
    try:
        found = evaluate(mxnet, case)
    except mxnet.MXNetError as error:
        found = evaluate(mxnet, case, with_gradients=False)
        print(f"MXNet has no gradient for {case}: {str(error).strip().splitlines()[-1][:150]}")
    return {kind: list(map(encoded, arrays)) for kind, arrays in found.items() if arrays}


def parameters(spelling):
    listed = inspect.signature(attrgetter(spelling)(mxnet.nd)).parameters.values()
    return [each.name for each in listed if each.kind == each.POSITIONAL_OR_KEYWORD]


def record(family):
    cases = cases_of(family)
    spellings = sorted(set(re.findall(r"\bnd\.([\w.]+)\(", "\n".join(cases))))
    entries = {
        "parameters": {spelling: parameters(spelling) for spelling in spellings},
        **{case: outcome(case) for case in cases},
    }
    lines = (
        f"{json.dumps(key)}:{json.dumps(entries[key], separators=(',', ':'))}" for key in entries
    )
    results_file(family).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_window_sweep():
    outcomes = [window_sweep.outcome(mxnet, *case) for case in window_sweep.cases()]
    window_sweep.RESULTS.write_text(json.dumps(outcomes, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    assert mxnet.__version__ == "1.9.1"
    for name in sys.argv[1:] or [*families(), "window_sweep"]:
        if name == "window_sweep":
            record_window_sweep()
        else:
            record(name)
