"""Reading what MXNet wrote, and refusing what nobody should have."""

import os
import struct
import tracemalloc
import warnings

import numpy as np
import pytest
from checks import assert_holds
from gpus import simulated_gpus
from serialization.layout import SAMPLES, V1, dense, described, file_of, sparse
from support import DEADLINE, in_thread

import plait as mx
from plait import engine, nd
from plait.engine._errors import FormatError
from plait.serialization._reader import Reader

DTYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
ONE = dense((1,), struct.pack("<f", 1))


def floats(values):
    return np.array(values, "f4")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("one", {"w": floats([[1, 2, 3]])}),
        ("list", [floats([1])] * 3),
        ("dtypes", {name: np.eye(2, dtype=name) for name in DTYPES}),
        ("v3", [floats(1), np.zeros((0, 3), "f4")]),
        ("assembled_v0", [floats([1, 2])]),
        ("assembled_v1", [floats([1, 2])]),
        ("assembled_gpu", [floats([1, 2])]),
        ("rank_0_as_v2", [floats(3)]),  # which MXNet itself cannot load
    ],
)
def test_mxnets_files_load(name, expected):
    path = SAMPLES / f"{name}.nd"
    for source in (path, str(path), bytes(path)):
        assert described(nd.load(source)) == described(expected)
    for kind in (bytes, bytearray, memoryview):
        assert described(nd.load_frombuffer(kind(path.read_bytes()))) == described(expected)


def test_sparse_arrays_load_as_dense_with_a_warning_at_the_users_line():
    with pytest.warns(UserWarning, match="as dense: 'csr', 'rsp', 'z', 'zc'$") as caught:
        loaded = nd.load(SAMPLES / "sparse.nd")
    full, zeros = floats([[0, 5, 0], [0, 0, 0], [7, 0, 8]]), np.zeros((2, 2), "f4")
    assert described(loaded) == described({"csr": full, "rsp": full, "z": zeros, "zc": zeros})
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.filterwarnings("ignore:.*as dense")
@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (sparse((3,), [7, 8], [2, 0]), [8, 0, 7]),
        (sparse((2, 2), [7, 8], [0, 0, 2], [1, 0], index_flag=4), [[0, 0], [8, 7]]),
        (sparse((1, 2), [], [], []), [[0, 0]]),
    ],
)
def test_sparse_indices_may_be_unsorted_narrow_or_absent(record, expected):
    assert nd.load_frombuffer(file_of(record))[0].tolist() == expected


def test_bfloat16_loads_as_float32_with_a_warning():
    every = np.arange(2**16, dtype="u2")
    with pytest.warns(UserWarning, match="bfloat16 is loaded as float32: array 0"):
        [one], [wide], [scalar] = (
            nd.load(SAMPLES / "bf16.nd"),
            nd.load_frombuffer(file_of(dense(every.shape, every.tobytes(), flag=12))),
            nd.load_frombuffer(file_of(dense((), b"\x80\x3f", flag=12))),
        )
    assert described([one, scalar]) == described([floats([1]), floats(1)])
    assert (wide.asnumpy().view("u4") == every.astype("u4") * 2**16).all()


def test_an_array_returns_to_its_gpu_if_there_is_one():
    devices = [(2, 1), (2, 2), (2, -1), (1, 1), (3, 0), (5, 0)]
    data = file_of(*(dense((0,), device=device) for device in devices))
    with simulated_gpus(), mx.cpu(3):
        assert [x.context for x in nd.load_frombuffer(data)] == [mx.gpu(1), *[mx.cpu()] * 5]


def test_the_reserved_field_and_trailing_bytes_are_ignored():
    data = file_of(ONE)
    assert nd.load_frombuffer(data[:8] + b"reserved" + data[16:] + b"\n")[0].tolist() == [1]


def test_a_pipe_can_be_written_and_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    loading = in_thread(nd.load, pipe)
    nd.save(pipe, nd.arange(3))
    assert loading.result(DEADLINE)[0].tolist() == [0, 1, 2]
    assert pipe.is_fifo()


def test_values_are_read_straight_into_their_array(tmp_path):
    values = np.arange(3 * 2**20 + 1, dtype="f4")
    (path := tmp_path / "large").write_bytes(file_of(dense(values.shape, values.tobytes())))
    tracemalloc.start()  # it sees Python's and NumPy's memory, but not the pool
    [loaded] = nd.load(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < values.nbytes / 10
    assert (loaded.asnumpy() == values).all()


BAD = {
    "8 bytes are needed for the magic number, but 0 are left": (b"", 0),
    "starts like a zip archive": (b"PK\x03\x04" + bytes(40), 0),
    "starts like b'garbage!'": (b"garbage!" * 9, 0),
    f"claims {2**60} arrays, but only 44 bytes follow": (file_of(ONE, count=2**60), 16),
    "0xf993facb is not a known version": (file_of(dense((0,), version=0xF993FACB)), 24),
    "3 is not a known storage type": (file_of(dense((0,), storage=3)), 28),
    "rank must be from 0 to 32, not 33": (file_of(dense((0,) * 33)), 32),
    r"shape \(-1, -1\) has a negative size": (file_of(dense((-1, -1), bytes(4))), 36),
    "is too large": (file_of(dense((0, 2**40, 2**40))), 32),
    "4 is not a known device type": (file_of(dense((0,), device=(4, 0))), 44),
    "13 is not the flag of a supported dtype": (file_of(dense((0,), flag=13)), 52),
    f"{2**42} bytes are needed for the values": (file_of(dense((2**40,))), 56),
    "placeholder": (file_of(struct.pack("<Ii", V1, 0), ONE), 32),
    "a bool must be 0 or 1, not 7": (file_of(dense((3,), b"\1\0\7", flag=7)), 58),
    "2 names for 1 arrays": (file_of(ONE, names=[b"a", b"b"]), 60),
    "name 0 is not UTF-8": (file_of(ONE, names=[b"ab\xff"]), 78),
    "two arrays are named 'a'": (file_of(ONE, ONE, names=[b"a", b"a"]), 121),
    f"{2**63} bytes are needed for name 0": (file_of(ONE)[:-8] + struct.pack("<2Q", 1, 2**63), 76),
    "pass a sparse_limit": (file_of(sparse((2**40,), [], [])), 44),
    "row_sparse array of shape .* cannot hold": (file_of(sparse((2, 3), [[1, 2]], [0])), 52),
    "csr array of shape .* cannot hold": (file_of(sparse((2,), [1], [0, 1, 1], [0])), 44),
    "must be of signed integers": (file_of(sparse((2,), [1], [0], index_flag=1)), 68),
    r"must have shape \(1,\), not \(2,\)": (file_of(sparse((2,), [1], [0, 1])), 76),
    "row 2 is out of range for 2": (file_of(sparse((2,), [1, 1], [0, 2])), 100),
    "row -1 is out of range": (file_of(sparse((2,), [1], [-1])), 88),
    "row 1 is given twice": (file_of(sparse((2,), [1, 1], [1, 1])), 100),
    "from 0 to 1, but here is 1": (file_of(sparse((1, 2), [1], [1, 1], [0])), 112),
    "from 0 to 1, but here is 0": (file_of(sparse((1, 2), [1], [0, 0], [0])), 120),
    "from 0 to 1, but here is -5": (file_of(sparse((2, 2), [1], [0, -5, 1], [0])), 120),
    "column 2 is out of range": (file_of(sparse((1, 2), [1], [0, 1], [2])), 128),
    "column 1 is given twice": (file_of(sparse((1, 2), [1, 1], [0, 2], [1, 1])), 140),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_refused_with_the_offset_and_the_cause(cause, tmp_path):
    data, offset = BAD[cause]
    (path := tmp_path / "bad").write_bytes(data)
    with pytest.raises(FormatError, match=f"^load: '{path}': at offset {offset}, .*{cause}"):
        nd.load(path)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*.nd")), ids=lambda path: path.name)
def test_every_truncation_is_refused(sample):
    data = sample.read_bytes()
    for length in range(len(data)):
        with pytest.raises(FormatError, match=r"cut short|claims"):
            nd.load_frombuffer(data[:length])


def test_nothing_is_allocated_until_the_whole_structure_has_been_checked():
    before = engine.stats()["bytes_in_use"]
    with pytest.raises(FormatError, match="not UTF-8") as caught:  # its frames keep their arrays
        nd.load_frombuffer(file_of(sparse((2**26,), [], []), names=[b"\xff"]))
    assert engine.stats()["bytes_in_use"] <= before, caught


def test_the_sparse_limit_counts_the_zeros_of_the_whole_file():
    data = file_of(*[sparse((10,), [1], [0])] * 2)
    with pytest.raises(FormatError, match=r"in array 1: .* 72 bytes"):
        nd.load_frombuffer(data, sparse_limit=71)
    with warnings.catch_warnings(action="ignore"):
        assert len(nd.load_frombuffer(data, sparse_limit=72)) == 2


def test_a_file_that_shrinks_while_it_is_read_is_refused():
    with pytest.raises(FormatError, match=r"offset 3, .* became shorter"):
        Reader("load", lambda offset, out: 3, 100, 0).read_file()


def test_the_systems_errors_are_also_plaits(tmp_path):
    for path, kind in [(tmp_path / "absent", FileNotFoundError), (tmp_path, IsADirectoryError)]:
        with pytest.raises(kind, match="load: ") as caught:
            nd.load(path)
        assert isinstance(caught.value, mx.MXNetError)
        assert caught.value.filename == str(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.load(0), "must be a path, not int"),
        (lambda: nd.load("a\0b"), "zero byte"),
        (lambda: nd.load("a", sparse_limit=None), "sparse_limit must be a number"),
        (lambda: nd.load_frombuffer("text"), "expected contiguous bytes, not str"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(mx.PlaitError, match=message):
        call()


@pytest.mark.parametrize(
    ("flag", "dtype"), list(enumerate(["int16", "uint16", "uint32", "uint64"], 8))
)
def test_the_flags_of_the_dtypes_that_mxnet_reserved(flag, dtype):
    values = np.array([1, np.iinfo(dtype).max], dtype)
    (loaded,) = nd.load_frombuffer(file_of(dense((2,), values.tobytes(), flag=flag)))
    assert_holds(loaded, values)
