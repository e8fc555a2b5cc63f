"""NumPy's files, and MXNet 2's, which are zip archives of them."""

import io
import zipfile

import numpy
import pytest
from against_numpy import assert_same
from checks import raises

from plait import PlaitError, np, npx


@pytest.mark.parametrize("size", [3, 3000])
def test_numpys_files_are_written_and_read(tmp_path, size):
    host = numpy.arange(2.0 * size).reshape(2, size).T
    x = np.array(host.T).T
    np.save(tmp_path / "x.npy", x)
    np.savez_compressed(tmp_path / "x.npz", x, out=x.sum(), names=["a"])
    np.savetxt(tmp_path / "x.txt", x)
    x.tofile(tmp_path / "x.bin")
    numpy.testing.assert_array_equal(numpy.load(tmp_path / "x.npy"), host, strict=True)
    assert_same(np.load(tmp_path / "x.npy") + 0, host)
    assert_same(np.loadtxt(tmp_path / "x.txt"), host)
    assert_same(np.fromfile(tmp_path / "x.bin"), host.ravel())
    with np.load(tmp_path / "x.npz") as archive:
        assert_same([archive["arr_0"], dict(archive)["out"]], [host, numpy.array(host.sum())])
        assert archive["names"].tolist() == ["a"]
    assert type(np.load(tmp_path / "x.npy", mmap_mode="r")) is numpy.memmap


def npy(array):
    numpy.save(file := io.BytesIO(), array)
    return file.getvalue()


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


def test_mxnet_2s_parameters_load(tmp_path):
    arrays = {
        "a.weight": numpy.ones((2, 3), "f4").T,
        "b": numpy.array(2, ">i4"),
        "c": numpy.ones(0),
    }
    for given in arrays, {}:
        (path := tmp_path / "x").write_bytes(zipped({f"{k}.npy": npy(v) for k, v in given.items()}))
        loaded = npx.load(path)
        assert list(loaded) == list(given)
        assert_same([*loaded.values()], [*given.values()])


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"a.npy": npy(numpy.array([None]))}, "'a.npy': Plait has no dtype object"),
        ({"model/data.pkl": b"\x80"}, "'model/data.pkl': it is not a .npy file"),
        ({"a.npy": npy(numpy.ones(2))[:-1]}, "takes 16 bytes, but it has 15"),
        ({"a.npy": npy(numpy.ones(2)).replace(b"(2,), }   ", b"(2000,), }")}, "takes 16000"),
        ({"a.npy": b"text and more"}, "magic string"),
    ],
    ids=["objects", "pickle", "short", "long", "text"],
)
def test_a_bad_member_is_refused_by_name(tmp_path, members, words):
    (path := tmp_path / "x").write_bytes(zipped(members))
    with raises(ValueError, str(path), words):
        npx.load(path)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_archive_is_refused_or_gives_the_same_values(tmp_path, compression):
    good, path = zipped({"a.npy": npy(numpy.arange(4))}, compression), tmp_path / "x"
    for at in range(len(good)):
        path.write_bytes(good[:at])
        with raises(ValueError, str(path)):
            npx.load(path)
        path.write_bytes(good[:at] + bytes([good[at] ^ 0x55]) + good[at + 1 :])
        try:
            loaded = npx.load(path)
        except PlaitError:
            continue
        assert loaded["a"].tolist() == [0, 1, 2, 3]
