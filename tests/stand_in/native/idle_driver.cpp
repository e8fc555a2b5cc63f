// A driver that does nothing, to measure what a call costs the host. It has one device, whose
// memory has addresses but no bytes. Pinned memory is real.
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "engine/gpu/native/driver.h"

using namespace plait::gpu;

namespace {

constexpr size_t kCapacity = size_t{80} << 30, kAlignment = 4096;

// The counts are not locked, which would add to the cost that is being measured. So they are exact
// unless two threads call the same function at the same moment.
#define PLAIT_COUNT(name, ...) std::atomic<size_t> name##_calls;
PLAIT_DRIVER_FUNCTIONS(PLAIT_COUNT)

Status count(std::atomic<size_t>& calls) {
  calls.store(calls.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  return kSuccess;
}

std::atomic<uintptr_t> next_address = uintptr_t{1} << 44;
thread_local ContextHandle current;

size_t rounded(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

template <class Handle>
Handle new_handle() {
  return reinterpret_cast<Handle>(next_address.fetch_add(kAlignment));
}

}  // namespace

#define PLAIT_DECLARE(name, ...) extern "C" Status name(__VA_ARGS__);
PLAIT_DRIVER_FUNCTIONS(PLAIT_DECLARE)

// Returns -1 for a name that is not in the table.
extern "C" long stand_in_calls(const char* function) {
#define PLAIT_MATCH(name, ...) \
  if (std::strcmp(function, #name) == 0) return name##_calls;
  PLAIT_DRIVER_FUNCTIONS(PLAIT_MATCH)
  return -1;
}

#define DEFINE(name, parameters, ...) \
  Status name parameters {            \
    __VA_ARGS__;                      \
    return count(name##_calls);       \
  }

// clang-format off
DEFINE(cuInit, (unsigned))
DEFINE(cuDriverGetVersion, (int* version), *version = 13000)
DEFINE(cuGetErrorName, (Status, const char** name), *name = "CUDA_ERROR_UNKNOWN")
DEFINE(cuGetErrorString, (Status, const char** text), *text = "unknown error")
DEFINE(cuDeviceGetCount, (int* devices), *devices = 1)
DEFINE(cuDeviceGet, (int* device, int ordinal), *device = ordinal)
DEFINE(cuDeviceGetName, (char* name, int room, int), std::snprintf(name, room, "idle stand-in"))
DEFINE(cuDeviceGetAttribute, (int* value, int which, int), *value = which == kCapabilityMajor ? 9 : 0)
DEFINE(cuDeviceTotalMem_v2, (size_t* bytes, int), *bytes = kCapacity)
DEFINE(cuDevicePrimaryCtxRetain, (ContextHandle* context, int), *context = ContextHandle(kAlignment))
DEFINE(cuDevicePrimaryCtxRelease_v2, (int))
DEFINE(cuCtxGetCurrent, (ContextHandle* context), *context = current)
DEFINE(cuCtxSetCurrent, (ContextHandle context), current = context)
DEFINE(cuModuleLoadData, (ModuleHandle* module, const void*), *module = new_handle<ModuleHandle>())
DEFINE(cuModuleGetFunction, (FunctionHandle* function, ModuleHandle, const char*),
       *function = new_handle<FunctionHandle>())
DEFINE(cuLaunchKernel, (FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, StreamHandle, void**, void**))
DEFINE(cuStreamCreate, (StreamHandle* stream, unsigned), *stream = new_handle<StreamHandle>())
DEFINE(cuStreamWaitEvent, (StreamHandle, EventHandle, unsigned))
DEFINE(cuEventCreate, (EventHandle* event, unsigned), *event = new_handle<EventHandle>())
DEFINE(cuEventRecord, (EventHandle, StreamHandle))
DEFINE(cuEventQuery, (EventHandle))
DEFINE(cuEventSynchronize, (EventHandle))
DEFINE(cuMemAlloc_v2, (Address* address, size_t bytes), *address = next_address.fetch_add(rounded(bytes)))
DEFINE(cuMemFree_v2, (Address))
DEFINE(cuMemGetInfo_v2, (size_t* unused, size_t* total), *unused = *total = kCapacity)
DEFINE(cuMemHostAlloc, (void** address, size_t bytes, unsigned),
       *address = std::memset(std::aligned_alloc(kAlignment, rounded(bytes)), 0, bytes))
DEFINE(cuMemFreeHost, (void* address), std::free(address))
DEFINE(cuMemcpyAsync, (Address, Address, size_t, StreamHandle))
DEFINE(cuMemsetD8Async, (Address, unsigned char, size_t, StreamHandle))
// clang-format on
