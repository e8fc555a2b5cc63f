"""Writes recorded/ with the real MXNet: `build/mxnet/bin/python tests/upper/training/record.py`."""

import json
import struct

import cases
import mxnet as mx
import numpy as np
from cases import CASES, RECORDED, png


def write_inputs():
    pixels = cases.picture(mx, "uint8").asnumpy()
    (RECORDED / "picture.png").write_bytes(png(pixels[:2, :3]))
    (RECORDED / "column.csv").write_text("7\n8\n9\n")
    (RECORDED / "table.csv").write_text("1,2\n3,4\n5,6.5\n")
    (RECORDED / "images.idx").write_bytes(
        struct.pack(">4I", 0x803, 5, 2, 2) + pixels.tobytes()[:20]
    )
    (RECORDED / "labels.idx").write_bytes(struct.pack(">2I", 0x801, 5) + bytes(range(5)))
    paths = (str(RECORDED / name) for name in ("pictures.idx", "pictures.rec"))
    records = mx.recordio.MXIndexedRecordIO(*paths, "w")
    for i in range(3):
        # The id is the format's magic number, at which MXNet cuts a record into parts.
        header = mx.recordio.IRHeader(0, np.array([i, 7]), 0xCED7230A, 0)
        records.write_idx(5 - i, mx.recordio.pack(header, png(pixels[i : i + 1, :2])))
    records.close()
    net = cases.network(mx, [mx.cpu()])
    trainer = cases.adam(mx, net)
    cases.train(mx, net, trainer, range(3))
    trainer.save_states(str(RECORDED / "adam.states"))


write_inputs()
lines = [
    f"{json.dumps(name)}:{json.dumps(run(mx), separators=(',', ':'))}"
    for name, run in CASES.items()
]
(RECORDED / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
