// The functions of NVIDIA's driver and of cuBLAS that Plait calls, as tables. They are declared
// here so that building needs no CUDA toolkit, and a test compares them with the real headers.
// `dlopen` fills a table for a card, and the simulator fills one of its own.
#pragma once

#include <cstddef>
#include <string>

struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUmod_st;
struct CUstream_st;
struct cublasContext;

namespace plait::gpu {

using Status = int;  // CUresult, or cublasStatus_t
using Address = unsigned long long;
using ContextHandle = CUctx_st*;
using EventHandle = CUevent_st*;
using FunctionHandle = CUfunc_st*;
using ModuleHandle = CUmod_st*;
using StreamHandle = CUstream_st*;
using BlasHandle = cublasContext*;

inline constexpr Status kSuccess = 0, kOutOfMemory = 2, kNotReady = 600;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kBlockingEvent = 1, kUntimedEvent = 2;
inline constexpr unsigned kPortableMemory = 1, kMappedMemory = 2;
inline constexpr int kCapabilityMajor = 75, kCapabilityMinor = 76;

// Each entry has the name of its exported symbol. The names without `_v2` belong to an older ABI.
#define PLAIT_DRIVER_FUNCTIONS(X)                                                               \
  X(cuInit, unsigned flags)                                                                     \
  X(cuDriverGetVersion, int* version)                                                           \
  X(cuGetErrorName, Status status, const char** name)                                           \
  X(cuGetErrorString, Status status, const char** text)                                         \
  X(cuDeviceGetCount, int* count)                                                               \
  X(cuDeviceGet, int* device, int ordinal)                                                      \
  X(cuDeviceGetName, char* name, int room, int device)                                          \
  X(cuDeviceGetAttribute, int* value, int attribute, int device)                                \
  X(cuDeviceTotalMem_v2, size_t* bytes, int device)                                             \
  X(cuDevicePrimaryCtxRetain, ContextHandle* context, int device)                               \
  X(cuDevicePrimaryCtxRelease_v2, int device)                                                   \
  X(cuCtxGetCurrent, ContextHandle* context)                                                    \
  X(cuCtxSetCurrent, ContextHandle context)                                                     \
  X(cuModuleLoadData, ModuleHandle* module, const void* image)                                  \
  X(cuModuleGetFunction, FunctionHandle* function, ModuleHandle module, const char* name)       \
  X(cuLaunchKernel, FunctionHandle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,                \
    StreamHandle stream, void** parameters, void** extra)                                       \
  X(cuStreamCreate, StreamHandle* stream, unsigned flags)                                       \
  X(cuStreamWaitEvent, StreamHandle stream, EventHandle event, unsigned flags)                  \
  X(cuEventCreate, EventHandle* event, unsigned flags)                                          \
  X(cuEventRecord, EventHandle event, StreamHandle stream)                                      \
  X(cuEventQuery, EventHandle event)                                                            \
  X(cuEventSynchronize, EventHandle event)                                                      \
  X(cuMemAlloc_v2, Address* address, size_t bytes)                                              \
  X(cuMemFree_v2, Address address)                                                              \
  X(cuMemGetInfo_v2, size_t* free, size_t* total)                                               \
  X(cuMemHostAlloc, void** address, size_t bytes, unsigned flags)                               \
  X(cuMemFreeHost, void* address)                                                               \
  X(cuMemcpyAsync, Address to, Address from, size_t bytes, StreamHandle stream)                 \
  X(cuMemsetD8Async, Address to, unsigned char byte, size_t bytes, StreamHandle stream)

inline constexpr int kNotTransposed = 0, kTransposed = 1;         // cublasOperation_t
inline constexpr int kFloat32 = 0, kFloat64 = 1, kFloat16 = 2;    // cudaDataType
inline constexpr int kComputeFloat32 = 68, kComputeFloat64 = 70;  // cublasComputeType_t
inline constexpr int kDefaultAlgorithm = -1;                      // cublasGemmAlgo_t
inline constexpr int kFullPrecisionReductions = 16;               // cublasMath_t
inline constexpr Status kBlasOutOfMemory = 3;

#define PLAIT_BLAS_FUNCTIONS(X)                                                                    \
  X(cublasCreate_v2, BlasHandle* handle)                                                           \
  X(cublasSetStream_v2, BlasHandle handle, StreamHandle stream)                                    \
  X(cublasSetMathMode, BlasHandle handle, int mode)                                                \
  X(cublasGemmStridedBatchedEx, BlasHandle handle, int operation_a, int operation_b, int m, int n, \
    int k, const void* alpha, const void* a, int type_a, int leading_a, long long stride_a,        \
    const void* b, int type_b, int leading_b, long long stride_b, const void* beta, void* c,       \
    int type_c, int leading_c, long long stride_c, int batch, int compute_type, int algorithm)

#define PLAIT_TABLE_ENTRY(name, ...) Status (*name)(__VA_ARGS__);

struct Driver {
  PLAIT_DRIVER_FUNCTIONS(PLAIT_TABLE_ENTRY)
};

struct Blas {
  PLAIT_BLAS_FUNCTIONS(PLAIT_TABLE_ENTRY)
};

#undef PLAIT_TABLE_ENTRY

// These throw a std::runtime_error with the loader's message.
Driver load_driver();
Blas load_blas(const std::string& library);

}  // namespace plait::gpu
