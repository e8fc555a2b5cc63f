"""`plait run --profile`."""

import json

import pytest
from support import run_python

SCRIPT = """
import atexit, os, subprocess, sys
import mxnet as mx
atexit.register(mx.engine.push, int, name="at exit")
mx.engine.push(int, name="first")
os.chdir("/")
if os.fork() == 0:
    sys.exit()
os.wait()
subprocess.run([sys.executable, "-c", "import mxnet; mxnet.nd.ones(1)"], check=True)
assert not os.path.exists(sys.argv[1]), "a child wrote the file"
raise KeyError("its own")
"""


def run(tmp_path, script, name, status):
    (tmp_path / "job.py").write_text(script)
    arguments = "--profile", name, "job.py", tmp_path / name
    return run_python("-m", "plait", "run", *arguments, status=status)


def operators_in(path):
    events = json.loads(path.read_text())["traceEvents"]
    return [event["name"] for event in events if event.get("cat") == "operator"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_failing_script_is_profiled_to_its_end_and_its_children_are_not(tmp_path):
    assert run(tmp_path, SCRIPT, "t.json", status=1).stderr.endswith("KeyError: 'its own'\n")
    assert operators_in(tmp_path / "t.json") == ["first", "at exit"]


@pytest.mark.parametrize("script", ["(", "import mxnet, os; os._exit(1)"])
def test_a_run_that_writes_no_profile_leaves_the_older_one(tmp_path, script):
    (tmp_path / "t.json").write_text("an older one")
    run(tmp_path, script, "t.json", status=1)
    assert (tmp_path / "t.json").read_text() == "an older one"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.py", "t.json"]


@pytest.mark.parametrize(("name", "cause"), [("job.py", "must end in"), ("no/t.html", "No such")])
def test_a_bad_path_is_refused_before_the_run(tmp_path, name, cause):
    result = run(tmp_path, "print('ran')", name, status=2)
    assert (result.stdout, cause in result.stderr) == ("", True)
    assert (tmp_path / "job.py").read_text() == "print('ran')"
