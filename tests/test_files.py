"""Whatever Plait writes replaces the old file only when the new one is whole."""

import ast
import errno
import os
import re
import resource
from contextlib import nullcontext
from functools import partial

import pytest
from interrupting import every_interrupt
from support import ROOT

from plait import nd, profiler
from plait._atomic import check_writable, write_atomically
from plait.ops.backends.gpu import disk_cache

OLD = b"old"


def dump(path):
    profiler.set_config(filename=path)
    profiler.dump()


WRITERS = {
    "arrays.params": lambda path: nd.save(path, nd.arange(3)),
    "timeline.html": profiler.Profile().save,
    "trace.json": profiler.Profile().save,
    "graph.dot": profiler.Profile().save,
    "dump.dot": dump,
    "kernel": partial(disk_cache.write, content=b"a compiled kernel"),
}


@pytest.fixture(params=WRITERS)
def writer(request, tmp_path, monkeypatch):
    """A function that writes a file, the file's path, and what it writes. The file holds OLD."""
    monkeypatch.setattr(profiler._global, "_state", profiler._global._State())
    path = tmp_path / request.param
    write = partial(WRITERS[request.param], path)
    write()
    new = path.read_bytes()
    path.write_bytes(OLD)
    return write, path, new


def contents_of_only_file(path):
    assert list(path.parent.iterdir()) == [path]
    return path.read_bytes()


def expecting_an_error(path):
    """The kernel cache ignores errors, since it loses only time."""
    if path.name == "kernel":
        return nullcontext()
    return pytest.raises(OSError, match=r"planted|File too large")


def test_a_disk_that_fills_leaves_the_old_file(writer):
    write, path, new = writer
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in (0, len(new) // 2, len(new) - 1):
        with expecting_an_error(path):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            try:
                write()
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents_of_only_file(path) == OLD


@pytest.mark.parametrize("call", ["open", "fsync", "replace"])
def test_a_failed_system_call_leaves_the_old_file(writer, call, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.EIO, "planted")

    write, path, _ = writer
    with monkeypatch.context() as patch, expecting_an_error(path):
        patch.setattr(os, call, fail)
        write()
    assert contents_of_only_file(path) == OLD


def test_the_old_file_is_never_written_to(writer):
    """So it is also whole after a kill, when Plait has no chance to clean up."""
    write, path, new = writer
    with path.open("rb") as old:
        write()
        assert (old.read(), contents_of_only_file(path)) == (OLD, new)


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # if it lands before `with` has the file
def test_an_interrupt_at_any_point_leaves_one_whole_file_and_no_open_one(tmp_path):
    path, seen = tmp_path / "file", set()
    descriptors = len(os.listdir("/proc/self/fd"))
    for interrupt in every_interrupt():
        path.write_bytes(OLD)
        interrupt(lambda: write_atomically(path, lambda file: [file.write(b"new") for _ in "12"]))
        seen.add(contents_of_only_file(path))
    assert seen == {OLD, b"newnew"}
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_an_error_names_the_path_and_not_the_temporary_file(tmp_path):
    path = tmp_path / "absent" / "graph.dot"
    for attempt in (profiler.Profile().save, check_writable):
        with pytest.raises(FileNotFoundError) as caught:
            attempt(path)
        assert caught.value.filename == str(path)


def test_what_has_no_name_to_replace_is_written_directly(tmp_path):
    reading, writing = os.pipe()
    with open(reading, "rb", 0) as pipe, open(writing), (tmp_path / "file").open("w+b") as deleted:
        (tmp_path / "file").unlink()
        for descriptor, reader in ((writing, pipe), (deleted.fileno(), deleted)):
            write_atomically(f"/dev/fd/{descriptor}", lambda file: file.write(b"new"))
            assert reader.read(3) == b"new"
    assert list(tmp_path.iterdir()) == []


def opens_for_writing(call):
    name = ast.unparse(call.func)
    if re.search(r"(^|\.)(fd)?open$", name):
        values = (node.value for node in ast.walk(call) if isinstance(node, ast.Constant))
        return name == "os.open" or any(re.fullmatch(r"[wxa]\+?b?|rb?\+b?", str(v)) for v in values)
    return re.search(r"(write_text|write_bytes|tofile|mkstemp|os\.replace|os\.rename)$", name)


def test_no_other_module_opens_a_file_for_writing():
    sources = {path: path.read_text() for path in (ROOT / "src/plait").rglob("*.py")}
    found = {
        path.name
        for path, source in sources.items()
        if re.search(r"open\(|write_|tofile|mkstemp|os\.re", source)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and opens_for_writing(node)
    }
    # The harness opens only /dev/null and stderr, and a record file is a stream that users extend.
    assert found == {"_atomic.py", "harness.py", "recordio.py"}
