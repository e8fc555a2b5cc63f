"""The simulated GPU's array library computes as NumPy does, and refuses what CuPy would."""

import numpy as np
import pytest
from support import DEADLINE, in_thread

from plait.engine.gpu.simulator.xp import BlockingError, DeviceArray, never_blocking, xp

VALUES = np.array([[3, 0, -1], [2, 5, 4]], np.float32)


def each(*sources):
    return pytest.mark.parametrize("source", sources)


def evaluate(source, library=xp):
    """`a` is a matrix and `i` has indices. `host` is always on the host."""
    arrays = {"a": library.array(VALUES), "i": library.array([1, 0]), "host": VALUES.copy()}
    return eval(source, {"xp": library, "np": np, **arrays})


@each(
    "a + a * 2 - 1.5",
    "np.float32(2) * a",
    "np.float32(2) < a",
    "a ** 2 @ a.T",
    "a.sum()",
    "a.astype('i1').max(axis=0, keepdims=True)",
    "a[1, 2]",
    "a[i, ::-1]",
    "a[i[0]]",
    "a[[1, 0], np.array([2, 2])]",
    "next(iter(i))",
    "np.mean(a, axis=1)",
    "np.exp(a)",
    "xp.add(np.float32(1), 2)",
    "xp.add.reduce(a, axis=1)",
    "xp.divmod(a, 2)[1]",
    "xp.where(a > 1, a, np.float32(0))",
    "xp.concatenate([a, a], axis=1)",
    "xp.split(a, 3, axis=1)[2]",
    "xp.take_along_axis(a, xp.argsort(a, axis=1, kind='stable'), axis=1)",
    "xp.repeat(a, 2, axis=0)",
    "xp.allclose(a, a)",
    "xp.einsum('ij,ij', a, a)",
    "xp.full((2,), 7, dtype=xp.int8)",
    "xp.zeros_like(np.float16(1))",
    "xp.asarray(np.float16(1))",
    "xp.asarray(host, dtype='f8')",
)
def test_a_result_is_numpys_as_a_device_array_with_no_wait(source):
    with never_blocking():
        result = evaluate(source)
    assert type(result) is DeviceArray
    np.testing.assert_array_equal(result.get(), evaluate(source, np), strict=True)


@each(
    "a + host",
    "host + a",
    "host.__iadd__(a)",
    "a + np.array(1.0)",
    "a + [1, 2, 3]",
    "a @ host.T",
    "a.dot(host.T)",
    "xp.exp(host)",
    "xp.exp(a, out=host)",
    "xp.sum(host)",
    "xp.sum([1, 2])",
    "xp.broadcast_to(np.float32(1), (2,))",
    "xp.concatenate([a, host])",
    "np.concatenate([host, a])",
    "xp.where(a > 0, a, host)",
    "xp.copyto(a, host)",
    "a.__setitem__(..., host)",
)
def test_host_arrays_cannot_be_mixed_in(source):
    with pytest.raises(TypeError, match="on the host, where CuPy needs an array on the GPU"):
        evaluate(source)


@each(
    "xp.sum(a, initial=0)",
    "a.max(where=True)",
    "xp.add(a, a, where=True)",
    "np.take(a, i, mode='clip')",
    "xp.argsort(a, stable=True)",
    "xp.zeros(3, like=a)",
)
def test_keywords_that_cupy_lacks_are_refused(source):
    with pytest.raises(TypeError, match="does not take the keyword"):
        evaluate(source)


@each("xp.errstate", "xp.insert", "np.insert(a, 0, 1)", "xp.logaddexp.reduce")
def test_names_that_cupy_lacks_are_missing(source):
    with pytest.raises(AttributeError):
        evaluate(source)


@each("range(i[0])", "xp.array(['text'])", "a.set(host.astype('f8'))", "a.set(host[0])")
def test_other_things_that_cupy_refuses(source):
    with pytest.raises((TypeError, ValueError)):
        evaluate(source)


@each(
    "bool(a[0, 0])",
    "int(i[0])",
    "float(a.sum())",
    "a[0, 0].item()",
    "a.tolist()",
    "a.get()",
    "xp.asnumpy(a)",
    "repr(a)",
    "f'{a.sum():.1f}'",
    "3 in a",
    "a[a > 0]",
    "a[:, [True, False, True]]",
    "a.__setitem__(a > 0, 1)",
    "a.nonzero()",
    "xp.nonzero(a)",
    "xp.where(a > 0)",
    "xp.repeat(a, i, axis=0)",
    "a.repeat(repeats=i, axis=0)",
    "xp.argpartition(a, 1)",
    "np.argpartition(a, 1)",
    "xp.unravel_index(i, (2, 3))",
    "xp.bincount(i)",
    "xp.unique(a)",
    "xp.arange(i[0])",
)
def test_waiting_for_the_device_is_refused_to_operators_alone(source):
    with never_blocking(), pytest.raises(BlockingError, match="would make the host wait"):
        evaluate(source)
    evaluate(source)


def test_the_refusal_nests_and_belongs_to_one_thread():
    one = xp.ones(())
    with never_blocking():
        with never_blocking():
            assert in_thread(float, one).result(DEADLINE) == 1
        with pytest.raises(BlockingError):
            float(one)


def test_writes_reach_the_memory_underneath():
    memory = np.zeros((2, 3), np.float32)
    a = memory.view(DeviceArray)
    with never_blocking():
        a.set(VALUES)
        assert xp.add(a, 1, out=a) is a
        a *= 2
        a[0, 0][...] = 9
        a[1, xp.array([0, 2])] = xp.array([-1, -2])
        xp.add.at(a, (0, xp.array([1, 1])), 10)
        xp.copyto(a[0, 2:], np.float64(0.5), casting="unsafe")
    assert memory.tolist() == [[9, 22, 0.5], [-1, 12, -2]]


def test_transfers_copy_and_views_do_not():
    host = VALUES.copy()
    a = xp.asarray(host)
    assert xp.asarray(a) is a
    assert xp.may_share_memory(a, a.T[1]) is True
    assert not xp.may_share_memory(a, xp.array(a))
    assert not np.may_share_memory(a.view(np.ndarray), host)
    assert not np.may_share_memory(a.view(np.ndarray), a.get())
    assert type(xp.asnumpy(a)) is np.ndarray
    assert a.get(out=host) is host


def test_there_are_no_floating_point_warnings():
    assert (xp.ones(1) / 0).tolist() == [np.inf]
    assert xp.full(1, 1e300).astype("f2").tolist() == [np.inf]
