"""Expressions that are fused, for the tests of each back end."""

from support import all_queued

from plait import engine, nd, np

SHAPE = (97, 1031)  # neither is a multiple of a tile or of a vector


def run_together(function, *arrays):
    """Queues all the calls before any can start. Returns the result, and how many were fused."""
    nd.waitall()
    before = engine.stats()["fused"]
    with all_queued(*arrays):
        result = function(*arrays)
    nd.waitall()
    return result, engine.stats()["fused"] - before


def assert_same_bits_as_sync_mode(function, hosts):
    """Compares the results and the arguments afterwards. Returns how many tasks were fused."""
    arrays, copies = ([np.array(host) for host in hosts] for _ in range(2))
    result, fused = run_together(function, *arrays)
    with engine.sync():
        expected = function(*copies)
    for got, wanted in zip([*result, *arrays], [*expected, *copies], strict=True):
        assert got.asnumpy().tobytes() == wanted.asnumpy().tobytes()
    return fused


def assign(target, value):
    target[...] = value
    return ()


def keep_a_temporary(x, y):
    kept = x * 2
    return kept + y, kept


def read_a_temporary_later(x, y):
    dropped = x * 2
    return dropped + y, np.cumsum(dropped, axis=1)


def update_a_temporary(x, y):
    total = x * 2
    total += y
    total *= total
    return (total - 1,)


def shift_a_temporary(x, y):
    doubled = (x + y) * 2
    return (doubled + doubled[::-1],)


def swap_roles(x, y):
    old = x + 0
    x[...] = y
    y[...] = old
    return ()


# Each with the number of tasks that join another's pass.
EXPRESSIONS = {
    "chain": (lambda x, y: [np.tanh(x * 2 + y) - 3], 3),
    "tree": (lambda x, y: [(x * y + x * x) / (y * y + 1)], 5),
    "broadcast": (lambda x, y: [(x - y[0]) * y[:, :1] + 1], 2),
    "where": (lambda x, y: [np.where(x > y, x - y, 0)], 2),
    "casts": (lambda x, y: [(x * 100).astype("int16") + y.astype("float64")], 3),
    "narrow comparisons": (lambda x, y: [(x.astype("int8") < 1) & (y.astype("int8") < 300)], 4),
    "erf": (lambda x, y: [nd.erf(x * y) + nd.LeakyReLU(y, act_type="gelu")], 3),
    "strided": (lambda x, y: [x[::2, 1::2] * y[::-2, :-1:2] + 1], 1),
    "stencil": (lambda x, y: assign(y[1:-1], (x[2:] + x[:-2]) / 2), 2),
    "stencil in place": (lambda x, y: assign(x[1:-1], (x[2:] + x[:-2]) / 2), 1),
    "in place": (lambda x, y: assign(x, x * y + x), 2),
    "kept": (keep_a_temporary, 1),
    "read later": (read_a_temporary_later, 1),
    "updated": (update_a_temporary, 3),
    "shifted": (shift_a_temporary, 1),
    "swapped": (swap_roles, 2),
    "sum": (lambda x, y: [((x - y) ** 2).sum()], 2),
    "row means": (lambda x, y: [(x * y).mean(axis=1)], 1),
    "column maxima": (lambda x, y: [abs(x).max(axis=0)], 1),
    "count": (lambda x, y: [(x > y).sum()], 1),
    "mean over two axes": (lambda x, y: [(x[:96] * 2).reshape(4, 24, -1).mean(axis=(0, 2))], 1),
    "sum beside a kept array": (lambda x, y: [kept := x * y, (kept + 1).sum(initial=3)], 2),
    "complex": (lambda x, y: [np.where(abs(z := x + 1j * y) > 1, z**2 + 2j, z.conj())], 7),
    "sum of a kept array": (lambda x, y: [product := x * y, product.sum()], 0),
    "row sums of a kept array": (lambda x, y: [power := np.exp(x - y), power.sum(axis=1)], 2),
}

KEPT = "row sums of a kept array"
ON_GPUS = EXPRESSIONS | {KEPT: (EXPRESSIONS[KEPT][0], 1)}
"""A GPU's reduction cannot also store its input."""
