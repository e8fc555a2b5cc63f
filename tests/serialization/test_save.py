"""A save is a snapshot, and replaces its file in one step."""

import os
import stat

import numpy as np
import pytest
from gpus import simulated_gpus
from serialization.layout import SAMPLES, V2, V3, dense, described, file_of
from support import DEADLINE, Gate, failing, in_thread, run_script, until

import plait as mx
from plait import engine, nd


@pytest.fixture
def path(tmp_path):
    return tmp_path / "arrays"


@pytest.fixture
def kept(path):
    """A file that must still be whole, and alone, after the test."""
    path.write_bytes(b"old")
    yield path
    assert [(each, each.read_bytes()) for each in path.parent.iterdir()] == [(path, b"old")]


@pytest.mark.parametrize("name", ["one", "dtypes", "v3", "plait_0.1"])
def test_the_bytes_are_those_of_the_samples(name, path):
    sample = SAMPLES / f"{name}.nd"
    nd.save(path, nd.load(sample))
    assert path.read_bytes() == sample.read_bytes()


def test_a_file_of_the_first_release_loads():
    expected = {
        "größe": np.array([[1.5, -np.inf]], "f2"),
        "": np.array(-(2**63)),
        "none": np.zeros((2, 0), bool),
    }
    assert described(nd.load(SAMPLES / "plait_0.1.nd")) == described(expected)


def test_each_kind_of_container(path):
    x = nd.ones(2)
    for data, expected in [(x, [x]), ((x, x), [x, x]), ([], []), ({}, []), ({"b": x, "a": x},) * 2]:
        nd.save(path, data)
        assert described(nd.load(path)) == described(expected)


@pytest.mark.parametrize(("shape", "version"), [((0, 3), V2), ((), V3)])
def test_only_a_0_d_array_makes_the_file_v3(shape, version, path):
    nd.save(path, [nd.zeros(1), nd.zeros(shape)])
    records = [dense(s, np.zeros(s, "f4").tobytes(), version=version) for s in [(1,), shape]]
    assert path.read_bytes() == file_of(*records)


def test_strided_arrays_and_stray_bool_bytes_are_saved_by_value(path):
    table = np.arange(12.0).reshape(3, 4).T[::-1, ::2]
    nd.save(path, [nd.from_dlpack(table), nd.from_dlpack(np.array([0, 9], "u1").view(bool))])
    assert described(nd.load(path)) == described([table, np.array([False, True])])


def test_arrays_on_gpus_go_and_return(path):
    with simulated_gpus():
        nd.save(path, [nd.arange(3, ctx=where) * 2 for where in (mx.gpu(1), mx.cpu(1), mx.gpu())])
        loaded = [(x.context, x.tolist()) for x in nd.load(path)]
    assert loaded == [(where, [0, 2, 4]) for where in (mx.gpu(1), mx.cpu(), mx.gpu())]


def test_it_sees_all_earlier_writes_and_no_later_one(path):
    slow, quick = nd.zeros(1), nd.zeros(1)
    with Gate(writes=[slow]):
        slow += 1
        saving = in_thread(nd.save, path, [slow, quick])
        until(lambda: engine.stats()["pending"] == 3)
        slow += 1
        quick += 1
    saving.result(DEADLINE)
    assert [x.item() for x in nd.load(path)] == [1, 0]


def test_a_failed_array_leaves_the_old_file(kept):
    with pytest.raises(IndexError, match="index 9"):
        nd.save(kept, [nd.ones(2), failing()])
    with simulated_gpus(), mx.gpu(), pytest.raises(IndexError, match="index 9"):
        nd.save(kept, failing())


def test_a_failed_arrays_own_oserror_is_not_blamed_on_the_file(kept):
    x = nd.ones(1)
    engine.push(lambda _: os.stat(kept.parent / "input"), writes=[x])
    with pytest.raises(FileNotFoundError, match="input"):
        nd.save(kept, x)


def test_a_disk_that_fills_leaves_the_old_file(kept):
    run_script(f"""
        import errno, pytest, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        for size in (100, 100_000):  # found when the buffer is flushed, and while writing
            with pytest.raises(mx.MXNetError, match="save: File too large") as caught:
                nd.save({str(kept)!r}, nd.ones(size))
            assert caught.value.errno == errno.EFBIG
    """)


def test_ctrl_c_leaves_the_old_file_even_once_the_arrays_are_ready(kept):
    result = run_script(f"""
        import signal
        from plait.engine._future import TaskFuture
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        x, exception = nd.ones(3), TaskFuture.exception
        def interrupted(*args):
            signal.raise_signal(signal.SIGINT)
        with Gate(writes=[x]):
            TaskFuture.exception = interrupted
            try:
                nd.save({str(kept)!r}, x)
            except KeyboardInterrupt:
                print("interrupted")
            TaskFuture.exception = exception
        nd.waitall()
    """)
    assert (result.stdout, result.stderr) == ("interrupted\n", "")


def test_a_link_is_followed_and_the_mode_is_kept(path):
    link = path.with_name("link")
    link.symlink_to(path.name)
    nd.save(link, nd.ones(1))
    (usual := path.with_name("usual")).touch()
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    nd.save(link, nd.zeros(1))
    assert link.is_symlink()
    assert (stat.S_IMODE(path.stat().st_mode), nd.load(path)[0].item()) == (0o640, 0)


def test_a_file_that_may_not_be_written_is_not_replaced(kept, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # mode bits would not stop root
    with pytest.raises(PermissionError, match="save: "):
        nd.save(kept, nd.ones(1))


def test_the_longest_name_can_be_saved(tmp_path):
    path = tmp_path / ("x" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    nd.save(path, nd.ones(1))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("absent/file", FileNotFoundError), ("absent/", FileNotFoundError), (".", IsADirectoryError)],
)
def test_a_bad_path_is_named(name, kind, kept):
    with pytest.raises(kind, match="save: ") as caught:
        nd.save(path := f"{kept.parent}/{name}", nd.ones(1))
    assert caught.value.filename == path


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones(2), "list or dict of them, not ndarray"),
        ([nd.ones(1), 2], r"data\[1\] must be an NDArray, not int"),
        ({"a": [nd.ones(1)]}, r"data\['a'\] must be an NDArray, not list"),
        ({1: nd.ones(1)}, "name must be a string, not 1"),
        ({"\udc80": nd.ones(1)}, "cannot be written as UTF-8"),
    ],
)
def test_bad_data_is_refused(data, message, kept):
    with pytest.raises(mx.PlaitError, match=message):
        nd.save(kept, data)


def test_a_task_cannot_save(kept):
    with pytest.raises(mx.PlaitError, match="save: not allowed inside a task"):
        engine.push(lambda: nd.save(kept, [])).result(DEADLINE)
