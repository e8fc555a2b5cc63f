"""The saved files, in which a user's text must stay text."""

import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from support import Gate, failing

import plait
from plait import engine, nd, profiler

MARKUP = '</script><img src=x onerror=alert(1)><!-- "]; a -> b \\N &lt; $data \\'
CONTROLS = "a\nb\x1b[2J\0\u202e\u2028"
ESCAPED = r"a\nb\x1b[2J\x00\u202e\u2028"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def saved(tmp_path):
    def save(profile, suffix):
        path = tmp_path / f"profile{suffix}"
        profile.save(path)
        return path.read_text(encoding="utf-8")

    return save


def diamond():
    with plait.profile() as p:
        x = nd.ones((200, 300))
        (nd.floor(x) + nd.tanh(x)).wait_to_read()
        x[:] = 0
    return p


@pytest.fixture
def hostile():
    """A profile with the text in a name, a file, an error and each annotation."""

    def fail():
        raise ValueError(MARKUP)

    with plait.profile() as p:
        for text in (MARKUP, CONTROLS):
            file = "<img src=x>\x1b\udcff.py"
            exec(compile("push(int, name=text)", file, "exec"), {"push": engine.push, "text": text})
            domain = profiler.Domain(text)
            with domain.new_task(text):
                domain.new_counter(text, 1)
                domain.new_marker(text).mark()
        engine.push(fail).exception()
    return p


def test_a_chrome_trace_has_an_arrow_between_the_slices_of_each_dependency(saved):
    events = json.loads(saved(diamond(), ".json"))["traceEvents"]
    slices = [event for event in events if event.get("cat") == "operator"]

    def task_at(end):
        (found,) = (
            s for s in slices if s["tid"] == end["tid"] and 0 < end["ts"] - s["ts"] < s["dur"]
        )
        return found["args"]["task"]

    starts, ends = ({e["id"]: e for e in events if e["ph"] == phase} for phase in "sf")
    arrows = {(task_at(starts[key]), task_at(ends[key])) for key in starts}
    assert arrows == {(0, 1), (0, 2), (1, 3), (2, 3), (0, 4), (1, 4), (2, 4)}
    assert all(starts[key]["ts"] < ends[key]["ts"] for key in starts)
    assert slices[0]["args"]["writes"] == "float32[200, 300] on cpu(0)"
    named = {event["tid"] for event in events if event["name"] == "thread_name"}
    assert {event["tid"] for event in slices} <= named


def test_the_graph_does_not_depend_on_the_schedule(saved):
    graph = saved(diamond(), ".dot")
    with engine.sync():
        assert saved(diamond(), ".dot") == graph
    assert "t1 -> t3 [style=solid]" in graph
    assert "t1 -> t4 [style=dashed]" in graph


@pytest.mark.parametrize("suffix", [".json", ".html", ".DOT"])
def test_empty_unfinished_and_failed_work_can_be_saved(saved, suffix):
    p, x = plait.profile(), nd.ones(3)
    assert "gather_nd" not in saved(p, suffix)
    with p, Gate(writes=[x]):
        bad = failing() + x
        assert "gather_nd" in saved(p, suffix)
    assert "gather_nd" in saved(p, suffix)
    with pytest.raises(IndexError):
        bad.wait_to_read()


def test_a_bad_path_is_refused_and_no_file_is_touched(tmp_path):
    path = tmp_path / "script.py"
    path.write_text("precious")
    with pytest.raises(plait.PlaitError, match=r"must end in \.html, \.json or \.dot"):
        plait.profile().save(path)
    with pytest.raises(TypeError, match="save: path must be"):
        plait.profile().save(3)
    assert path.read_text() == "precious"


def test_text_cannot_control_a_terminal(hostile):
    text = str(hostile.summary())
    assert text.replace("\n", "").isprintable()
    assert ESCAPED in text


def test_text_is_kept_exactly_in_json(hostile, saved):
    events = json.loads(saved(hostile, ".json"))["traceEvents"]
    for category in ("operator", "span", "marker"):
        assert {MARKUP, CONTROLS} <= {e["name"] for e in events if e.get("cat") == category}


def test_text_adds_no_element_to_the_page_which_loads_nothing(hostile, saved):
    text = saved(hostile, ".html")
    page = Document(text)
    assert page.elements == Document(saved(plait.profile(), ".html")).elements
    (data,) = (json.loads(part) for part in page.texts if part.startswith("{"))
    assert {MARKUP, ESCAPED} <= set(data["texts"])
    assert not re.search(r"https?:|url\(|innerHTML|insertAdjacentHTML|document\.write", text)


def test_a_notebook_gets_the_page_in_a_sandboxed_frame(hostile, saved):
    ((tag, attributes),) = Document(hostile._repr_html_()).elements
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == saved(hostile, ".html")


def test_text_stays_inside_its_label_in_the_graph(hostile, saved):
    without_strings = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", saved(hostile, ".dot"))
    assert without_strings.splitlines()[2:-1] == [f"  t{n} [label=, fillcolor=];" for n in range(3)]


@needs("dot")
def test_graphviz_draws_the_text_as_it_is(hostile, saved):
    svg = subprocess.check_output(["dot", "-Tsvg"], input=saved(hostile, ".dot").encode())
    assert {MARKUP, ESCAPED} <= set(ElementTree.fromstring(svg).itertext())


@needs("chromium")
def test_a_browser_shows_the_text_as_it_is(hostile, saved, tmp_path):
    path = tmp_path / "driven.html"
    press = 'document.dispatchEvent(new KeyboardEvent("keydown", {key: "["})); draw();'
    path.write_text(f"{saved(hostile, '.html')}<script>{press} document.title = 'drawn'</script>")
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--headless", "--no-first-run", *(f"--disable-{feature}" for feature in quiet)]
    flags += [f"--user-data-dir={tmp_path / 'browser'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    shown = subprocess.run(
        ["chromium", *flags, "--dump-dom", path.as_uri()],
        capture_output=True,
        text=True,
        check=True,
    )
    page = Document(shown.stdout)
    assert {"drawn", MARKUP, f"failed. fail: ValueError: {MARKUP}"} <= set(page.texts)
    assert "img" not in dict(page.elements)
