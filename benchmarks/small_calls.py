"""Calls on scalars and small arrays, on `plait.np` beside NumPy.

A ratio is Plait's best round over NumPy's, so below 1 Plait is faster. A round keeps its results,
and ends when they all exist.
"""

import argparse
from statistics import geometric_mean

import numpy
from agreement import check_agreement
from tables import figure, print_cells, print_heading
from timing import alternate

from plait import engine, np

REPEATED = (
    "a[3] * a[4]",
    "max(a[3], a[4])",
    "a[i[1]:i[5]]",
    "float(A[2, 3])",
    "np.sqrt(2.0)",
    "np.array([1., 2, 3])",
    "a[[1, 2]]",
    "a + numpy_array",
)
AT_NEW_SIZES = ("x + x", "x @ x", "x.max()", "np.zeros(n)")
"""In these, `x` is a vector of `n` elements, and no call meets the same `n` twice."""

CALLS = 150  # in a round
ROUNDS = 50
ROUNDS_AT_NEW_SIZES = 7  # more would need vectors so long that the calls are no longer small


def batches_of(call, library):
    """The values of `n` and `x` for each call of each round, with one more round to warm up."""
    if call in REPEATED:
        return [[(None, None)] * CALLS] * (ROUNDS + 1)
    rng = numpy.random.default_rng(0)
    sizes = 2 + rng.permutation((ROUNDS_AT_NEW_SIZES + 1) * CALLS).reshape(-1, CALLS)
    return [[(n, library.asarray(rng.random(n))) for n in batch] for batch in sizes.tolist()]


def loop_of(call, library):
    """A function that makes the call for each item of a batch, with no other call around it."""
    values = numpy.linspace(1, 2, 16)
    operands = {"a": values, "A": values.reshape(4, 4), "i": numpy.arange(0, 16, 2)}
    names = {name: library.asarray(operand) for name, operand in operands.items()}
    names |= {"np": library, "numpy_array": values}
    return eval(f"lambda batch: [{call} for n, x in batch]", names)


def check(call):
    """Uses a size that the rounds do not, which therefore stay new."""
    ours, theirs = (
        numpy.asarray(loop_of(call, library)([(1, library.asarray([3.0]))])[0])
        for library in (np, numpy)
    )
    check_agreement([ours], [theirs], call)


def round_of(call, library, wait):
    loop, batches = loop_of(call, library), iter(batches_of(call, library))

    def run():
        results = loop(next(batches))
        wait()
        return results

    wait()
    return run


def microseconds(call):
    """The time of one call in the best round, for Plait and for NumPy."""
    functions = round_of(call, np, engine.waitall), round_of(call, numpy, lambda: None)
    times = alternate(functions, ROUNDS if call in REPEATED else ROUNDS_AT_NEW_SIZES)
    return [1e6 * min(own) / CALLS for own in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="some text in the calls to run")
    options = parser.parse_args()
    calls = [call for call in (*REPEATED, *AT_NEW_SIZES) if options.filter in call]
    if not calls:
        parser.error(f"no call has the text {options.filter}")

    print_heading("Call", "Plait, µs", "NumPy, µs", "Plait's time over NumPy's")
    ratios = {}
    for call in calls:
        check(call)
        ours, theirs = microseconds(call)
        title = f"`{call}`" if call in REPEATED else f"`{call}` at a new size"
        ratios[title] = ours / theirs
        print_cells(title, figure(ours), figure(theirs), f"**{ratios[title]:.2f}**")
    worst = max(ratios, key=ratios.get)
    print_cells("Geometric mean", "", "", f"**{geometric_mean(ratios.values()):.2f}**")
    print_cells(f"The worst: {worst}", "", "", f"**{ratios[worst]:.2f}**")


if __name__ == "__main__":
    main()
