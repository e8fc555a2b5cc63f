"""Plait declares the driver's functions itself. These tests compare that with NVIDIA's headers."""

import re
import sys
from pathlib import Path

import pytest

from . import building

DRIVER_CONSTANTS = {
    "kSuccess": "CUDA_SUCCESS",
    "kOutOfMemory": "CUDA_ERROR_OUT_OF_MEMORY",
    "kNotReady": "CUDA_ERROR_NOT_READY",
    "kNonBlockingStream": "CU_STREAM_NON_BLOCKING",
    "kBlockingEvent": "CU_EVENT_BLOCKING_SYNC",
    "kUntimedEvent": "CU_EVENT_DISABLE_TIMING",
    "kPortableMemory": "CU_MEMHOSTALLOC_PORTABLE",
    "kMappedMemory": "CU_MEMHOSTALLOC_DEVICEMAP",
    "kCapabilityMajor": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
    "kCapabilityMinor": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
    "kFloat16": "CUDA_R_16F",
    "kFloat32": "CUDA_R_32F",
    "kFloat64": "CUDA_R_64F",
}
BLAS_CONSTANTS = {
    "kNotTransposed": "CUBLAS_OP_N",
    "kTransposed": "CUBLAS_OP_T",
    "kComputeFloat32": "CUBLAS_COMPUTE_32F",
    "kComputeFloat64": "CUBLAS_COMPUTE_64F",
    "kDefaultAlgorithm": "CUBLAS_GEMM_DEFAULT",
    "kFullPrecisionReductions": "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION",
    "kBlasOutOfMemory": "CUBLAS_STATUS_ALLOC_FAILED",
}

# The table has an int wherever NVIDIA has an enumeration of that size.
COMPARISON = """
#include <string_view>
#include <type_traits>

template <class T>
using Plain = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
template <class Ours>
struct Like {
  template <class Result, class... Parameters>
  static constexpr bool has(Result (*)(Parameters...)) {
    return std::is_same_v<Ours, Plain<Result> (*)(Plain<Parameters>...)>;
  }
};

#define TEXT(name) #name
#define EXPANDED(name) std::string_view(TEXT(name))
"""

# The headers of the 16-bit floats need yet another package, so their include guards are set.
BEFORE_CUBLAS = """
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
struct __half;
struct __nv_bfloat16;
#define CUBLASAPI
"""


def include_folders():
    return [folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/include")]


def compare(ours, theirs, table, prefix, constants):
    """Compiles only if the header text `ours` agrees with NVIDIA's."""
    lines = [theirs, ours, COMPARISON]
    functions = re.findall(rf"X\(({prefix}\w+)", ours)
    assert functions
    for name in functions:
        bare = re.sub(r"_v\d$", "", name)
        declared = f"decltype(plait::gpu::{table}::{name})"
        lines += [
            f'static_assert(EXPANDED({bare}) == "{name}", "the symbol of {bare}");',
            f'static_assert(Like<{declared}>::has({name}), "the parameters of {bare}");',
        ]
    for own, theirs in constants.items():
        lines.append(f'static_assert(plait::gpu::{own} == int({theirs}), "the value of {own}");')
    options = [f"-isystem{folder}" for folder in include_folders()]
    text = "\n".join(lines)
    building.compile_with("-std=c++20", "-fsyntax-only", "-w", *options, "-xc++", "-", text=text)


def compare_driver(ours):
    theirs = "#include <cuda.h>\n#include <library_types.h>\n"
    compare(ours, theirs, "Driver", "cu[A-Z]", DRIVER_CONSTANTS)


def test_the_driver_is_declared_as_in_cuda_h():
    compare_driver(building.DRIVER_HEADER.read_text())


def test_every_constant_is_compared():
    declared = re.findall(r"\b(k[A-Z]\w+) =", building.DRIVER_HEADER.read_text())
    assert sorted(declared) == sorted([*DRIVER_CONSTANTS, *BLAS_CONSTANTS])


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("cuMemFree_v2", "cuMemFree", "the symbol of cuMemFree"),
        ("Address* address, size_t", "Address* address, unsigned", "the parameters of cuMemAlloc"),
        ("kNotReady = 600", "kNotReady = 601", "the value of kNotReady"),
    ],
)
def test_a_wrong_declaration_is_caught(right, wrong, complaint):
    with pytest.raises(RuntimeError, match=f"static assertion failed: {complaint}"):
        compare_driver(building.DRIVER_HEADER.read_text().replace(right, wrong))


def test_cublas_is_declared_as_in_its_header():
    found = [path for folder in include_folders() for path in folder.glob("cublas_api.h")]
    if not found:
        pytest.skip("needs nvidia-cublas, which is 400 MB. The cuda extras install it")
    # C++ has overloads for older code, which are not symbols of the library.
    theirs = re.sub(r"(static inline \w+ )(?=cublasGemm)", r"\1old_", found[0].read_text())
    theirs = f"{BEFORE_CUBLAS}{theirs}\n#undef CUBLASAPI\n#include <cublas_v2.h>\n"
    compare(building.DRIVER_HEADER.read_text(), theirs, "Blas", "cublas", BLAS_CONSTANTS)
