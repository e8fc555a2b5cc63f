"""`mx.profiler`, as MXNet's users call it."""

import json

import pytest
from support import run_script

import plait
from plait import engine, profiler
from plait.profiler import _global


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(_global, "_state", _global._State())
    profiler.set_config(profile_all=True, aggregate_stats=True, filename=tmp_path / "out")
    yield tmp_path / "out"
    profiler.stop()


def push(*names):
    for name in names:
        engine.push(int, name=name)


def events_in(path, category):
    return [e for e in json.loads(path.read_text())["traceEvents"] if e.get("cat") == category]


def names_in(path):
    return "".join(event["name"] for event in events_in(path, "operator"))


def test_only_what_is_submitted_while_it_runs_is_dumped(path):
    profiler.resume()
    push("a")
    profiler.set_state("run")
    push("b")
    profiler.pause()
    push("c")
    profiler.resume()
    push("d")
    profiler.set_state("stop")
    push("e")
    profiler.dump()
    assert names_in(path) == "bd"


def test_a_finished_dump_stops_and_the_next_run_starts_afresh(path):
    profiler.start()
    push("a")
    profiler.dump(finished=False)
    push("b")
    profiler.dump()
    assert names_in(path) == "ab"
    push("c")
    assert "Tasks          2 " in profiler.dumps()
    profiler.start()
    push("d")
    profiler.dump()
    assert names_in(path) == "d"


def test_the_old_spellings(tmp_path):
    profiler.profiler_set_config(mode="all", filename=str(tmp_path / "old.html"))
    profiler.profiler_set_state("run")
    push("a")
    profiler.dump_profile()
    assert (tmp_path / "old.html").read_text().startswith("<!doctype html>")


def test_dumps_sorts_and_resets_without_touching_the_file(path):
    def counts(**options):
        table = json.loads(profiler.dumps(format="json", sort_by="count", **options))["Time"]
        return [(name, row["Count"]) for name, row in table["operator"].items()]

    profiler.start()
    push(*"abbbcc")
    assert counts() == [("b", 3), ("c", 2), ("a", 1)]
    assert counts(ascending=True, reset=True) == [("a", 1), ("c", 2), ("b", 3)]
    push("d")
    assert counts() == [("d", 1)]
    profiler.dump()
    assert names_in(path) == "abbbccd"


def test_annotations_reach_every_profile_that_is_on(path):
    domain = profiler.Domain("training")
    counter = domain.new_counter("loss", 5)
    profiler.start()
    with plait.profile(limit=2) as p, domain.new_frame("epoch"):
        with profiler.Event("load"):
            counter += 2
        counter -= 0.5
    domain.new_marker("done").mark("global")
    assert json.loads(profiler.dumps(format="json"))["Time"]["training"]["epoch"]["Count"] == 1
    profiler.dump()
    epoch, load = events_in(path, "span")
    assert (epoch["name"], load["name"], str(counter)) == ("epoch", "load", "loss")
    assert epoch["ts"] < load["ts"] < load["ts"] + load["dur"] < epoch["ts"] + epoch["dur"]
    assert [e["args"]["value"] for e in events_in(path, None) if e["ph"] == "C"] == [7, 6.5]
    assert len(events_in(path, "marker")) == 1
    assert p.summary().dropped == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: profiler.set_config(file_name="x"), "an option must be one of 'filename'"),
        (lambda: profiler.set_config(filename=None), "filename must be a string or a path"),
        (lambda: profiler.set_state("go"), "state must be one of 'run', 'stop', not 'go'"),
        (lambda: profiler.pause("server"), "Plait has no servers"),
        (lambda: profiler.dumps(sort_by="name"), "sort_by must be one of"),
        (lambda: profiler.Task("domain", "name"), "domain must be a profiler.Domain"),
        (lambda: profiler.Domain(3), "name must be a string"),
        (lambda: profiler.Event("idle").stop(), "'idle' has not been started"),
        (lambda: profiler.Domain("d").new_counter("c", float("nan")), "must be finite"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(plait.PlaitError, match=message):
        call()


def test_the_file_is_written_at_exit_after_queued_work_and_not_by_a_child(path):
    script = f"""
        import atexit
        x = nd.ones(3)
        atexit.register(Gate(writes=[x]).open)
        mx.profiler.set_config(filename={str(path)!r})
        mx.profiler.set_state("run")
        if os.fork() == 0:
            sys.exit()
        os.wait()
        assert not os.path.exists({str(path)!r})
        x + 1
    """
    run_script(script)
    assert [event["args"]["outcome"] for event in events_in(path, "operator")] == ["done"]
