"""Records what MXNet 1.9.1 gives for `cases.py` and for the examples. Run it with MXNet's Python.

The two `version_*-symbol.json` are not recorded: they imitate the formats of those versions.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import cases
import mxnet as mx

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[2] / "examples/from_mxnet"

os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"
cases.register_scaled(mx)
results = {}
for case, shape in cases.CASES.items():
    symbol = cases.build(mx, case)
    results[case] = {"graph": json.loads(symbol.tojson()), **cases.observe(mx, symbol, shape)}
for path in sorted(HERE.glob("version_*.json")):
    results[path.name] = cases.observe(mx, mx.sym.load(str(path)), (2, 1, 4, 4))

module = cases.fitted(mx)
module.save_checkpoint(str(HERE / "fitted"), 2, save_optimizer_states=True)
results["fitted"] = cases.summary(mx, module)
results["resumed"] = cases.summary(mx, cases.resumed(mx, str(HERE / "fitted")))
shared = cases.fitted(mx, context=[mx.cpu(0), mx.cpu(1)], work_load_list=[3, 5])
results["two devices"] = cases.summary(mx, shared)
results["fixed"] = cases.summary(mx, cases.fitted(mx, fixed_param_names=["fc1_weight"]))
results["bucketed"] = cases.bucketed(mx)
for name in ("module_fit.py", "centernet.py"):
    results[name] = subprocess.check_output([sys.executable, EXAMPLES / name], text=True)

lines = (f"{json.dumps(key)}:{json.dumps(v, separators=(',', ':'))}" for key, v in results.items())
(HERE / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
