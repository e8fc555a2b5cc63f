"""Whatever the bytes, the reader gives arrays or a FormatError, and nothing else."""

import re
import warnings

import numpy as np
from conftest import SEED
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from serialization.layout import SAMPLES, described, file_of, sparse

from plait import nd
from plait.engine._errors import FormatError
from plait.ops.core.dtypes import DTYPES

LIMIT = 2**16
FILES = [path.read_bytes() for path in sorted(SAMPLES.glob("*.nd"))]
EDGES = [*range(-2, 14), 32, 33, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63), 0xF993FAC8]


def examples(count):
    chosen = settings(
        max_examples=count, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(SEED)(chosen(test))


def load_quietly(data):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* loaded as ")
        return nd.load_frombuffer(data, sparse_limit=LIMIT)


@st.composite
def damaged_files(draw):
    data = bytearray(draw(st.sampled_from(FILES)))
    numbers = st.sampled_from(EDGES).map(lambda n: n.to_bytes(8, "little", signed=True))
    patches = numbers | numbers.map(lambda number: number[:4]) | st.binary(max_size=8)
    for _ in range(draw(st.integers(1, 3))):
        at, patch = 4 * draw(st.integers(4, len(data) // 4 + 4)), draw(patches)
        data[at : at + draw(st.sampled_from([len(patch), len(patch), 0, 4]))] = patch
    return bytes(data)


@examples(600)
@given(damaged_files())
def test_a_damaged_file_is_refused_or_loads_no_more_than_it_could_hold(data):
    try:
        loaded, refusal = load_quietly(data), None
    except FormatError as error:
        refusal = str(error)
    if refusal:
        assert int(re.search(r"at offset (\d+), in ", refusal)[1]) <= len(data)
    else:
        assert sum(len(values) for *_, values in described(loaded)) <= 2 * len(data) + LIMIT


ARRAYS = arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, min_side=0))


@examples(60)
@given(st.dictionaries(st.text(), ARRAYS, min_size=1, max_size=4))
def test_whatever_is_saved_loads_to_the_bit(tmp_path, data):
    nd.save(tmp_path / "file", {name: nd.array(x, dtype=x.dtype) for name, x in data.items()})
    assert described(nd.load(tmp_path / "file")) == described(data)


@examples(60)
@given(arrays.arrays("i1", arrays.array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 2)))
def test_both_sparse_forms_of_a_matrix_load_as_that_matrix(matrix):
    rows, columns = matrix.nonzero()
    pointers, kept = np.searchsorted(rows, range(len(matrix) + 1)), np.unique(rows)
    data = file_of(
        sparse(matrix.shape, matrix[rows, columns], pointers, columns),
        sparse(matrix.shape, matrix[kept], kept),
    )
    assert described(load_quietly(data)) == described([matrix.astype("f4")] * 2)
