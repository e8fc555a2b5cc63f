"""Load, compute and log at the same time, and go on after a bad batch."""

from functools import partial

import numpy as np

from plait import engine, nd

table = nd.arange(10) ** 2
total = nd.zeros(1)
log = engine.Var()  # keeps the printed lines in order


def load(step):
    def fill(batch):
        batch[:] = np.arange(4) + 3 * step  # the last batch runs off the table

    return fill


for step in range(4):
    batch = nd.empty((1, 4))
    engine.push(load(step), writes=[batch])
    try:
        loss = nd.gather_nd(table, batch).sum()
        total += loss
        engine.push(lambda loss, step=step: print(f"step {step}: {loss[0]}"), [loss], [log])
        loss.wait_to_read()  # a bad batch shows here
    except IndexError as error:
        cause = str(error).partition(" (")[0]
        engine.push(partial(print, f"step {step} was skipped: {cause}"), writes=[log])

engine.wait(log)
print(f"total: {total:.0f}")
