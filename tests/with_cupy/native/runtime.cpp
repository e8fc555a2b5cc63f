// The part of the CUDA runtime that CuPy needs here, on the stand-in driver.
//
// As in the real one, the current device is that of the thread's current context, and a call that
// needs a context makes one current. Handles are the driver's, and so are the statuses that occur.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>

#include "engine/gpu/simulator/native/simulator.h"

namespace {

namespace simulator = plait::gpu::simulator;
using plait::gpu::Address, plait::gpu::ContextHandle, plait::gpu::Status;
using Touches = std::vector<simulator::Touch>;

// The device to use while the thread has no context.
thread_local int chosen_device = 0;

const plait::gpu::Driver& driver() {
  static const Status started [[maybe_unused]] = simulator::driver().cuInit(0);
  return simulator::driver();
}

cudaError_t error(Status status) { return static_cast<cudaError_t>(status); }

Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

ContextHandle current_context() {
  ContextHandle context = nullptr;
  driver().cuCtxGetCurrent(&context);
  return context;
}

const plait::gpu::Driver& in_context() {
  if (!current_context()) cudaSetDevice(chosen_device);
  return driver();
}

bool is_pageable(const void* pointer) { return !simulator::find_allocation(address_of(pointer)); }

}  // namespace

const char* cudaGetErrorName(cudaError_t status) {
  const char* name = nullptr;
  return driver().cuGetErrorName(status, &name) ? "unrecognized error code" : name;
}

const char* cudaGetErrorString(cudaError_t status) {
  const char* text = nullptr;
  return driver().cuGetErrorString(status, &text) ? "unrecognized error code" : text;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) {
  return error(driver().cuDriverGetVersion(version));
}
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaGetDeviceCount(int* count) { return error(driver().cuDeviceGetCount(count)); }

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return error(driver().cuDeviceGetAttribute(value, attribute, device));
}

cudaError_t cudaGetDevice(int* device) {
  *device = chosen_device;
  ContextHandle primary = nullptr;
  for (int i = 0; driver().cuDevicePrimaryCtxRetain(&primary, i) == 0; ++i) {
    if (primary == current_context()) return *device = i, cudaSuccess;
  }
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  ContextHandle context = nullptr;
  if (const Status status = driver().cuDevicePrimaryCtxRetain(&context, device)) {
    return error(status);
  }
  chosen_device = device;
  return error(driver().cuCtxSetCurrent(context));
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) { return *can = 0, cudaSuccess; }
cudaError_t cudaDeviceSynchronize() {
  return in_context(), error(simulator::synchronize_context());
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return error(in_context().cuMemAlloc_v2(reinterpret_cast<Address*>(pointer), bytes));
}

cudaError_t cudaFree(void* pointer) {
  cudaDeviceSynchronize();
  return pointer ? error(driver().cuMemFree_v2(address_of(pointer))) : cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return error(in_context().cuMemHostAlloc(pointer, bytes, flags));
}

cudaError_t cudaFreeHost(void* pointer) { return error(in_context().cuMemFreeHost(pointer)); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return error(in_context().cuMemGetInfo_v2(free, total));
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  *attributes = {};
  attributes->device = cudaInvalidDeviceId;
  if (const auto found = simulator::find_allocation(address_of(pointer))) {
    const bool is_pinned = found->device == simulator::kPinned;
    attributes->type = is_pinned ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = std::max(found->device, 0);
    attributes->devicePointer = const_cast<void*>(pointer);
    attributes->hostPointer = is_pinned ? attributes->devicePointer : nullptr;
  }
  return cudaSuccess;
}

// A pageable source is read at the call, and a copy to pageable memory blocks.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  in_context();
  const char* const source = static_cast<const char*>(from);
  if (is_pageable(from)) {
    const auto upload = [=, staged = std::string(source, bytes)]() -> Touches {
      std::memcpy(to, staged.data(), bytes);
      return {{address_of(to), bytes, true}};
    };
    return error(simulator::enqueue(stream, "an upload", upload));
  }
  if (is_pageable(to)) {
    const Status status = simulator::enqueue(stream, "a download", [=]() -> Touches {
      std::memcpy(to, from, bytes);
      return {{address_of(from), bytes, false}};
    });
    return error(status ? status : simulator::synchronize(stream));
  }
  return error(driver().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream));
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t status = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return status ? status : cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
  return error(in_context().cuMemsetD8Async(address_of(to), byte, bytes, stream));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return error(in_context().cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return in_context(), error(simulator::synchronize(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return error(in_context().cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return error(in_context().cuEventCreate(event, flags));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return error(in_context().cuEventRecord(event, stream));
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return error(driver().cuEventQuery(event)); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return error(in_context().cuEventSynchronize(event));
}

// The simulator keeps streams and events for good.
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
