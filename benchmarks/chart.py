"""The speed-ups as bars on a logarithmic axis, in SVG."""

import math
import statistics
from html import escape

WIDTH, ROW, TOP, LEFT, RIGHT = 860, 26, 44, 320, 730
TICKS = (0.5, 1, 2, 4, 8)
FASTER, SLOWER, INK, FAINT = "#2f7fc1", "#d1603d", "#222", "#ccc"


def across(ratio):
    lowest, highest = TICKS[0], TICKS[-1]
    share = math.log(min(max(ratio, lowest), highest) / lowest) / math.log(highest / lowest)
    return round(LEFT + share * (RIGHT - LEFT), 1)


def text(x, y, words, anchor="start"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def line(x1, y1, x2, y2, colour=INK):
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}"/>'


def draw(bars):
    """Each bar is a title, the fastest peer, our times and its times."""
    bottom = TOP + ROW * len(bars)
    caption = "Speed-up over the fastest peer. Lines span the rounds."
    parts = [f'<rect width="{WIDTH}" height="{bottom + 26}" fill="#fff"/>', text(12, 22, caption)]
    for tick in TICKS:
        x = across(tick)
        parts.append(line(x, TOP - 6, x, bottom, INK if tick == 1 else FAINT))
        parts.append(text(x, bottom + 16, f"{tick:g}x", "middle"))
    for at, (title, peer, ours, theirs) in enumerate(bars):
        ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
        ratio, y = statistics.median(ratios), TOP + ROW * at + ROW // 2
        start, end = sorted((across(1), across(ratio)))
        colour = FASTER if ratio >= 1 else SLOWER
        parts += [
            text(LEFT - 10, y + 4, title, "end"),
            f'<path d="M{start} {y}H{end}" stroke="{colour}" stroke-width="16"/>',
            line(across(min(ratios)), y, across(max(ratios)), y),
            text(RIGHT + 12, y + 4, f"{ratio:.2f}x {peer}"),
        ]
    size = f'viewBox="0 0 {WIDTH} {bottom + 26}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
