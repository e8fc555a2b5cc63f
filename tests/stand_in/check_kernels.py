"""How the stand-ins run kernels and products. test_stand_in.py runs these, on the stand-in."""

import ctypes
from ctypes import byref, c_double, c_float, c_longlong, c_void_p

import numpy as np
import pytest

from . import host_compiler
from .bare_driver import (
    FAULT,
    INVALID_HANDLE,
    INVALID_IMAGE,
    INVALID_VALUE,
    NOT_FOUND,
    Card,
    allocate,
    call,
    create,
    fill,
    launch,
    load,
    refused,
    view,
)

SOURCE = """
template <class T>
__global__ void reverse(T* out, const T* in, long step) {
  __shared__ T tile[64];
  tile[threadIdx.x] = in[(blockIdx.x * blockDim.x + threadIdx.x) * step];
  __syncthreads();
  out[(blockIdx.x * blockDim.x + threadIdx.x) * step] = tile[blockDim.x - 1 - threadIdx.x];
}
struct alignas(16) Wide { int parts[4]; };
struct Huge { char bytes[4097]; };
__global__ void take_huge(Huge) {}

STAND_IN_ENTRY(ints, reverse<int>)
STAND_IN_ENTRY(wide, reverse<Wide>)
STAND_IN_ENTRY(huge, take_huge)
"""


@pytest.fixture
def card():
    return Card()


def kernel(name="ints"):
    return load(host_compiler.compile_library(SOURCE), name)


def test_a_kernel_gets_its_grid_and_its_arguments(card):
    source, out = allocate(4 * 192), allocate(4 * 192)
    view(source, 192, "i4")[:] = np.arange(192)
    launch(card.first, kernel(), [3], [64], out, source, 1)
    card.finish()
    assert (view(out, 192, "i4").reshape(3, 64) == np.arange(192).reshape(3, 64)[:, ::-1]).all()


def test_what_a_kernel_touches_is_known_to_the_byte(card):
    source, out = allocate(1024), allocate(1024)
    launch(card.first, kernel(), [2], [64], out, source, 2)
    launch(card.second, kernel(), [2], [64], out + 4, source, 2)
    fill(card.second, source + 4, 4)
    card.finish()
    launch(card.first, kernel(), [2], [64], out, source, 2)
    fill(card.second, source + 1019, 2)
    with refused(FAULT, "race on byte 1019 .* the read by ints"):
        card.finish()


@pytest.mark.parametrize(
    ("name", "place", "complaint"),
    [
        ("ints", lambda memory: memory + 2048 - 252, "writes 4 bytes .* in no allocation"),
        ("ints", lambda memory: 0, "in no allocation"),
        ("ints", lambda memory: memory + 2, "misaligned"),
        ("wide", lambda memory: memory + 8, "16 bytes .* misaligned"),
    ],
)
def test_a_bad_access_is_a_fault_and_is_not_made(card, name, place, complaint):
    launch(card.first, kernel(name), [1], [64], place(allocate(2048)), allocate(1024), 1)
    with refused(FAULT, complaint):
        card.finish()
    test_a_kernel_gets_its_grid_and_its_arguments(Card())


def test_a_kernel_may_not_touch_freed_memory_or_another_devices(card):
    freed, live = allocate(256), allocate(256)
    call("cuMemFree_v2", freed)
    launch(card.first, kernel(), [1], [64], live, freed, 1)
    with refused(FAULT, "reads 4 bytes .* in no allocation"):
        card.finish()
    other = Card()
    launch(other.first, kernel(), [1], [64], allocate(256), live, 1)
    with refused(FAULT, "wrong device"):
        other.finish()


@pytest.mark.parametrize(
    ("grid", "block", "reason"),
    [
        ([0], [1], "grid is empty"),
        ([2**31], [1], "grid is too large"),
        ([1, 65536], [1], "grid is too large"),
        ([1], [0], "block is empty"),
        ([1], [1025], "block is too large"),
        ([1], [64, 32], "block is too large"),
    ],
)
def test_a_bad_grid_is_refused(card, grid, block, reason):
    with refused(INVALID_VALUE, reason):
        launch(card.first, kernel(), grid, block, 0, 0, 0)


def test_other_refusals(card):
    with refused(INVALID_VALUE, "parameters are too large"):
        launch(card.first, kernel("huge"), [1], [1], 0)
    with refused(INVALID_VALUE, "shared memory"):
        launch(card.first, kernel(), [1], [1], 0, 0, 0, shared=2**16)
    with refused(NOT_FOUND):
        kernel("absent")
    with refused(INVALID_IMAGE):
        create("cuModuleLoadData", b"\x7fELF")
    function, other = kernel(), Card()
    with refused(INVALID_HANDLE, "another context"):
        launch(other.first, function, [1], [1], 0, 0, 0)
    with refused(INVALID_HANDLE, "current context"):
        launch(card.first, function, [1], [1], 0, 0, 0)


class Product:
    """Two products of (3, 4) by (4, 5), with the second factor stored transposed."""

    def __init__(self, card, rng, dtype):
        self.blas, self.handle = ctypes.CDLL("libcublas.so.13"), c_void_p()
        assert self.blas.cublasCreate_v2(byref(self.handle)) == 0
        assert self.blas.cublasSetStream_v2(self.handle, c_void_p(card.first)) == 0
        self.dtype = dtype
        self.a, self.b, self.c = (view(allocate(8 * size), size, dtype) for size in (24, 40, 30))
        self.a[:], self.b[:] = rng.integers(-4, 5, 24), rng.integers(-4, 5, 40)

    def start(self, leading=(3, 5, 3), compute_type=None, batch=2):
        number, usual = (c_double, 70) if self.dtype == "f8" else (c_float, 68)
        kind = ["f4", "f8", "f2"].index(self.dtype)
        a, b, c = (
            (c_void_p(array.ctypes.data), kind, rows, c_longlong(array.size // 2))
            for array, rows in zip((self.a, self.b, self.c), leading, strict=True)
        )
        one, zero = byref(number(1)), byref(number(0))
        return self.blas.cublasGemmStridedBatchedEx(
            self.handle, 0, 1, 3, 5, 4, one, *a, *b, zero, *c, batch, compute_type or usual, -1
        )


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_products_are_column_major(card, rng, dtype):
    product = Product(card, rng, dtype)
    assert product.start() == 0
    card.finish()
    expected = product.a.reshape(2, 4, 3).mT @ product.b.reshape(2, 4, 5)
    assert (product.c.reshape(2, 5, 3).mT == expected).all()


def test_what_cublas_refuses(card, rng):
    invalid_value, execution_failed, not_supported = 7, 13, 15
    product = Product(card, rng, "f4")
    for leading in [(2, 5, 3), (3, 4, 3), (3, 5, 2)]:
        assert product.start(leading) == invalid_value
    assert product.start(compute_type=70) == not_supported
    Card()
    assert product.start() == execution_failed
    card.make_current()
    assert product.start(batch=5) == 0
    with refused(FAULT, "not inside an allocation"):
        card.finish()


def test_a_product_takes_part_in_races(card, rng):
    product = Product(card, rng, "f4")
    assert product.start() == 0
    fill(card.second, product.b.ctypes.data, 1)
    with refused(FAULT, "race .* the read by cuBLAS"):
        card.finish()
