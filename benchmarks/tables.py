"""The cells and rows of the Markdown tables that the benchmarks print."""

import statistics


def print_cells(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells):
    print_cells(*cells)
    print("|---" * len(cells) + "|")


def figure(value):
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def median_cell(times):
    return figure(statistics.median(times))


def ratio_of(numerators, denominators):
    """The median of the rounds' ratios, and a cell that shows it with their range."""
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    ratio = statistics.median(ratios)
    return ratio, f"**{ratio:.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"
