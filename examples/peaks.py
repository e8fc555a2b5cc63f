"""Decode a detector's heat map ten thousand times, with no wait."""

import plait as mx
from plait import nd


def peaks(heat, k):
    batch, classes, _, width = heat.shape
    scores, at = nd.topk(nd.reshape(heat, (0, 0, -1)), k=k, ret_typ="both")
    b = nd.repeat(nd.arange(batch), repeats=classes * k)
    c = nd.tile(nd.repeat(nd.arange(classes), repeats=k), reps=batch)
    coordinates = (b, c, nd.floor(at / width), at % width)
    parts = [part.as_in_context(heat.context).reshape((1, -1)) for part in coordinates]
    return scores, nd.gather_nd(heat, nd.concat(*parts, dim=0)).reshape((batch, classes, k))


mismatches = nd.zeros(1)
for _ in range(10_000):
    scores, found = peaks(nd.random.uniform(0, 10, (2, 2, 5, 5), ctx=mx.cpu()), 3)
    mismatches += (scores != found).sum()

print(f"{mismatches:.0f} mismatches. The last scores:{scores}")
