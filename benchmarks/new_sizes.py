"""Common calls at sizes that never repeat: what each costs, and whether it still runs Python.

A *rule* is the Python that plans a call, which a template replaces. A *function* is any other
Python function, such as a composition or a gradient. The times are the calling thread's.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy

import plait
from plait import _core, autograd, engine, nd, np

CALLS = {
    np: """
        x + y; 2 * x; x / y; x ** 2; -x; x > 1; A + r; A * x[:, None]; np.exp(x); np.log(x)
        np.sqrt(x); np.tanh(x); np.abs(x); np.maximum(x, 1); np.where(x > 1, x, y); x.clip(1, 2)
        np.isnan(x); np.round(x); np.sign(x); x.astype("float32"); x.copy(); x.sum(); A.sum(0)
        A.mean(1); x.max(); A.min(0); x.argmax(); x.prod(); x.std(); A.var(0); (x > 1).any()
        x.cumsum(); np.diff(x); np.median(x); np.count_nonzero(x); np.linalg.norm(x); x @ y; A @ r
        A.T @ A; np.dot(x, A); np.outer(x, r); np.einsum("ij,ij->i", A, A); np.trace(S)
        np.linalg.solve(S, x); np.linalg.cholesky(S); np.linalg.inv(S); np.sort(x); np.argsort(x)
        np.searchsorted(x, y); np.unique(x); np.nonzero(x); np.zeros(n); np.ones((n, 3))
        np.full(n, 2.0); np.empty(n); np.zeros_like(x); np.arange(n); np.arange(2, n + 2.0)
        np.arange(n, 2 * n); np.arange(n, dtype=float); np.linspace(0, 1, n); np.eye(n); np.tri(n)
        np.random.rand(n); np.random.normal(size=n); np.random.randint(0, 9, n); A.reshape(-1)
        A.reshape(2, n, 2); A.T; A.ravel(); A.flatten(); np.expand_dims(x, 0); x[1:]; x[i]; A[i]
        A[i, 0]; x[x > 1]; np.take(x, i); np.concatenate([x, y]); np.stack([x, y])
        np.vstack([A, r]); np.ones_like(A); np.squeeze(A[None]); np.minimum(x, y); np.argmin(A, 1)
        np.hstack([x, y]); np.append(x, 1.0); np.delete(x, 1); np.split(x, [n // 2]); np.flip(x)
        np.roll(x, 1); np.roll(x, n // 2); np.tile(r, n); np.repeat(r, n); np.repeat(x, 2)
        np.pad(x, 1); np.diag(x); np.diag(S); np.tril(S); np.triu(S, 1); np.broadcast_to(r, (n, 4))
        np.meshgrid(x, r); np.convolve(x, r); np.fft.rfft(x); put(x, slice(1, None), y[1:])
        put(x, i, y); put(x, x > 1, 0); x.copy().__iadd__(y)
    """,
    nd: """
        x + y; 2 * x; nd.relu(A); nd.sigmoid(A); nd.softmax(A); nd.log_softmax(A); A.sum(axis=0)
        A.mean(); A.max(axis=1); A.argmax(axis=1); nd.norm(x); nd.dot(A, W); nd.clip(x, 1, 2)
        nd.batch_dot(T, T, transpose_a=True); nd.where(x > 1, x, y); nd.zeros((n, 3)); nd.arange(n)
        nd.linspace(0, 1, n); nd.eye(n); nd.random.normal(shape=(n, 3)); A.reshape((n, 2, 2)); A.T
        A[1:]; A[i]; nd.concat(A, A, dim=0); nd.stack(x, y); nd.split(A, 2); nd.tile(r, n)
        nd.repeat(r, n); nd.slice_axis(A, 0, 1, n); nd.slice(A, (1, 0), (n, 2)); nd.flip(x, 0)
        nd.broadcast_to(x.expand_dims(1), (n, 3)); nd.swapaxes(T, 0, 1); nd.sort(x); nd.argsort(x)
        nd.topk(x, k=3, ret_typ="value"); nd.topk(x, k=n // 2); nd.take(A, i); nd.pick(A, i)
        nd.one_hot(i, n); nd.Embedding(i, W); nd.FullyConnected(A, W, r, num_hidden=4)
        nd.LayerNorm(A, r, r); nd.Dropout(A, 0.5); nd.softmax_cross_entropy(A, i % 4)
        nd.SequenceMask(T, i[:2] + 1, True); nd.SequenceLast(T); nd.SequenceReverse(T)
        nd.Convolution(T.reshape((1, 4, n)), W.expand_dims(2), r, kernel=(1,), num_filter=4)
        nd.Pooling(T.reshape((1, 4, n)), kernel=(2,), stride=(2,)); nd.BatchNorm(A, r, r, *moments)
    """,
}
"""`x` and `y` have `n` elements, and `i` is a permutation of them. `r` is (4,), `W` is (4, 4), `A`
is (n, 4), `T` is (n, 2, 2), and `S` is (n, n) and positive definite."""

WARM_UP, COUNTED, TIMED = 90, 10, 40
PACKAGE = str(Path(plait.__file__).parent)


def calls_of(face):
    return [call.strip() for line in CALLS[face].strip().splitlines() for call in line.split(";")]


def put(array, key, value):
    array = array.copy()
    array[key] = value
    return array


def operands_of(face, n):
    rng = numpy.random.default_rng(n)
    shapes = {"x": n, "y": n, "r": 4, "W": (4, 4), "A": (n, 4), "T": (n, 2, 2)}
    values = {name: rng.uniform(0.5, 1.5, shape) for name, shape in shapes.items()}
    values["S"] = numpy.eye(n) + 1
    arrays = {name: face.array(value) for name, value in values.items()}
    for array in arrays.values():
        array.attach_grad()
    return arrays | {"i": face.array(rng.permutation(n)), "n": n}


def function_of(call, face, records):
    """Takes the operands. If it `records`, it also runs the backward pass, if there is one."""
    names = {"np": np, "nd": nd, "put": put, "moments": (face.zeros(4), face.ones(4))}
    forward = eval(f"lambda x, y, r, W, A, T, S, i, n: {call}", names)
    if not records:
        return forward

    def with_backward(**operands):
        with autograd.record():
            result = forward(**operands)
        result = result[0] if isinstance(result, list | tuple) else result
        if result._origin:
            result.backward()

    return with_backward


def python_functions_in(function, batch):
    count = 0

    def on_event(frame, event, _):
        nonlocal count
        count += event == "call" and frame.f_code.co_filename.startswith(PACKAGE)

    sys.setprofile(on_event)
    for operands in batch:
        function(**operands)
    sys.setprofile(None)
    return count / len(batch)


def survey(function, batches):
    """Rules, other Python functions and microseconds, for each call."""
    warm_up, counted, timed = batches
    _core.forget_plans()
    for operands in warm_up:
        function(**operands)
    rules, functions, times = _core.plans_made(), python_functions_in(function, counted), []
    for operands in timed:
        engine.waitall()
        start = time.thread_time()
        function(**operands)
        times.append(time.thread_time() - start)
    return (_core.plans_made() - rules) / (COUNTED + TIMED), functions, 1e6 * numpy.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="with autograd, forward and backward")
    parser.add_argument("--gpu", action="store_true", help="on gpu(0)")
    parser.add_argument("--only", default="", help="the calls that contain this text")
    options = parser.parse_args()
    sizes = 10 + numpy.random.default_rng(0).permutation(WARM_UP + COUNTED + TIMED)
    found = []
    print("| Call | Rules | Functions | µs |\n|---|---|---|---|")
    with plait.gpu(0) if options.gpu else plait.cpu():
        for face in CALLS:
            parts = numpy.split(sizes, [WARM_UP, WARM_UP + COUNTED])
            batches = [[operands_of(face, n) for n in part.tolist()] for part in parts]
            for call in (each for each in calls_of(face) if options.only in each):
                try:
                    found.append(survey(function_of(call, face, options.record), batches))
                except plait.PlaitError:  # it has no gradient
                    continue
                rules, functions, microseconds = found[-1]
                print(f"| `{call}` | {rules:.2g} | {functions:.0f} | {microseconds:.1f} |")
    rules, functions, times = numpy.transpose(found)
    print(
        f"\nOf {len(found)} calls, {sum(rules > 0.5)} run a rule and {sum(functions < 0.5)} run no "
        f"Python. The median takes {numpy.median(times):.1f} µs."
    )


if __name__ == "__main__":
    main()
