"""Training steps in hybridized Gluon, beside MXNet and PyTorch, all from the same weights.

A step is the forward pass, the loss, the backward pass and the update. Each library runs in a
process of its own, and they take turns. Each example's losses over the first steps must agree.

Python's share is the time that the calling thread takes to queue a step, over the time of a whole
step, each in a run of ten. It is taken while a closure holds back the work, so no kernel runs on
that thread. It includes the dispatcher's native code, and so is an upper bound.
"""

import argparse
import os
import statistics
import threading
import time
from contextlib import ExitStack, closing

from contest import Contestant, measure, peer_settings, prepare
from tables import figure, median_cell, print_cells, print_heading, ratio_of
from training_cases import CASES, CLASSES, STEPS, inputs_of

OURS, PEERS = "Plait", ("PyTorch", "MXNet")
TOLERANCE = 1e-3


def contestants(mxnet_python):
    suite = {"suite": "training_cases"}
    yield Contestant(OURS, "gluon_training", **suite, LIBRARY="plait")
    for _, settings in peer_settings():
        yield Contestant("PyTorch", "torch_training", **suite, **settings)
    if mxnet_python:  # with all cores, the last of those settings
        settings |= {"LIBRARY": "mxnet"}
        yield Contestant("MXNet", "gluon_training", mxnet_python, **suite, **settings)


def compare(options):
    print_heading("Training step, ms", OURS, *PEERS, "Speed-up over the fastest")
    ratios = []
    with ExitStack() as stack:
        everyone = [stack.enter_context(closing(each)) for each in contestants(options.mxnet)]
        for name in options.cases or CASES:
            entrants = prepare(name, everyone, TOLERANCE)
            times = measure(entrants, options.rounds, options.seconds, scale=1e3 / STEPS)
            fastest = min(times.keys() - {OURS}, key=lambda each: statistics.median(times[each]))
            ratio, cell = ratio_of(times[fastest], times[OURS])
            medians = (median_cell(times[each]) if each in times else "" for each in (OURS, *PEERS))
            print_cells(CASES[name].title, *medians, cell)
            ratios.append(ratio)
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f} (target 1.3), lowest {min(ratios):.2f} (target 1.0)\n")


def print_share_of_python(rounds):
    os.environ["LIBRARY"] = "plait"
    from peers.gluon_training import NETWORKS, from_numpy, lenet, library, nd, nn, step_of

    def perceptron():
        net = nn.HybridSequential()
        net.add(*(nn.Dense(units, activation="relu") for units in (256, 128)), nn.Dense(CLASSES))
        return net

    def seconds_to_queue(step, inputs, steps=10):
        gate = threading.Event()
        library.engine.push(lambda *_: gate.wait(), writes=inputs)
        start = time.perf_counter()
        for _ in range(steps):
            step(*inputs)
        seconds = (time.perf_counter() - start) / steps
        gate.set()
        nd.waitall()
        return seconds

    def seconds_to_finish(step, inputs, steps=10):
        start = time.perf_counter()
        for _ in range(steps):
            step(*inputs)
        nd.waitall()
        return (time.perf_counter() - start) / steps

    print_heading("64 images, µs", "To queue a step", "Whole step", "Python's share (target 10%)")
    for title, net in ("LeNet", lenet()), ("Perceptron, 784-256-128-10", perceptron()):
        net.initialize(library.init.Xavier())
        step, inputs = step_of(net, *NETWORKS["lenet"][1:]), [*map(from_numpy, inputs_of("lenet"))]
        queued, whole = (
            1e6 * statistics.median(seconds(step, inputs) for _ in range(4 * rounds))
            for seconds in (seconds_to_queue, seconds_to_finish)
        )
        print_cells(title, figure(queued), figure(whole), f"**{queued / whole:.1%}**")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="case", help=", ".join(CASES))
    parser.add_argument("--mxnet", metavar="PYTHON", help="an interpreter that has MXNet")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each turn")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    compare(options)
    print_share_of_python(options.rounds)


if __name__ == "__main__":
    main()
