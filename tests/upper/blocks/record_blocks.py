"""Records what MXNet gives for `block_cases.py` and the example. Run it with MXNet's Python."""

import json
import subprocess
import sys
from pathlib import Path

import block_cases as cases
import mxnet as mx


def listed(array):
    return [array.dtype.name, array.shape, [float(f"{value:.7g}") for value in array.ravel()]]


def write(name, entries):
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in entries.items())
    (cases.RECORDED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def layers():
    found = {case: cases.outcome(mx, case) for case in cases.LAYERS}
    write("layers.json", {k: [v[0], list(map(listed, v[1]))] for k, v in found.items()})


def models():
    found = {name: cases.digests(cases.architecture(mx, name)) for name in cases.MODELS}
    write("models.json", found)


def files():
    network, x = cases.small_network(mx)
    network.initialize()
    network.hybridize()
    network(x)
    cases.fill(mx, network)
    outputs = [y.asnumpy().tolist() for y in network(x)]
    write("network.json", {"layout": cases.layout(network), "outputs": outputs})
    network.save_parameters(str(cases.RECORDED / "network.params"))
    network.export(str(cases.RECORDED / "network"))


def example():
    command = [sys.executable, Path(__file__).parents[3] / "examples/from_mxnet/gluon_convnet.py"]
    (cases.RECORDED / "example.txt").write_bytes(subprocess.check_output(command))


if __name__ == "__main__":
    assert mx.__version__ == "1.9.1"
    for part in sys.argv[1:] or ["layers", "models", "files", "example"]:
        globals()[part]()
