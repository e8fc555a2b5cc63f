// The driver's table, and its functions for errors, devices and contexts.
#include <cstdio>

#include "engine/gpu/simulator/native/entry_points.h"

namespace plait::gpu::simulator {
namespace {

constexpr int kVersion = 13000, kMajor = 9, kMinor = 0;

constexpr std::pair<Status, const char*> kErrorNames[] = {
    {kSuccess, "CUDA_SUCCESS"},
    {kInvalidValue, "CUDA_ERROR_INVALID_VALUE"},
    {kOutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY"},
    {kNotInitialized, "CUDA_ERROR_NOT_INITIALIZED"},
    {kNoDevice, "CUDA_ERROR_NO_DEVICE"},
    {kInvalidDevice, "CUDA_ERROR_INVALID_DEVICE"},
    {kInvalidImage, "CUDA_ERROR_INVALID_IMAGE"},
    {kInvalidContext, "CUDA_ERROR_INVALID_CONTEXT"},
    {kInvalidHandle, "CUDA_ERROR_INVALID_HANDLE"},
    {kNotFound, "CUDA_ERROR_NOT_FOUND"},
    {kNotReady, "CUDA_ERROR_NOT_READY"},
    {kIllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS"},
    {701, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"},
    {719, "CUDA_ERROR_LAUNCH_FAILED"},
    {kNotPermitted, "CUDA_ERROR_NOT_PERMITTED"},
    {801, "CUDA_ERROR_NOT_SUPPORTED"},
    {999, "CUDA_ERROR_UNKNOWN"},
};

bool is_initialized = false;  // guarded by the machine's lock

void require_initialized() {
  require(is_initialized, kNotInitialized, "cuInit has not been called");
}

Device& find_device(int ordinal) {
  require_initialized();
  require(ordinal >= 0 && static_cast<size_t>(ordinal) < machine().devices.size(), kInvalidDevice,
          "there is no such device");
  return machine().devices[ordinal];
}

}  // namespace

const Driver& driver() {
#define PLAIT_POINTER(name, ...) name,
  static const Driver table{PLAIT_DRIVER_FUNCTIONS(PLAIT_POINTER)};
#undef PLAIT_POINTER
  return table;
}

Status cuGetErrorName(Status status, const char** name) {
  *name = nullptr;
  for (const auto& [known, text] : kErrorNames) {
    if (known == status) *name = text;
  }
  return *name ? kSuccess : kInvalidValue;
}

// The reason is that of the latest refusal on this thread. Another thread that asks about a fault
// is told of the one on its current device.
Status cuGetErrorString(Status status, const char** text) {
  const Lock lock(machine().mutex);
  if (status != kSuccess && status == last_refusal.status) {
    *text = last_refusal.reason;
  } else if (status == kIllegalAddress && current_context && !current_context->fault.empty()) {
    *text = current_context->fault.c_str();
  } else {
    return cuGetErrorName(status, text);
  }
  return kSuccess;
}

Status cuInit(unsigned flags) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    require(flags == 0, kInvalidValue, "the flags must be 0");
    require(!machine().devices.empty(), kNoDevice, "no device has been added to the simulator");
    is_initialized = true;
  });
}

Status cuDriverGetVersion(int* version) {
  return driver_call(__func__, nullptr, [&](Lock&) { *version = kVersion; });
}

Status cuDeviceGetCount(int* count) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    require_initialized();
    *count = static_cast<int>(machine().devices.size());
  });
}

Status cuDeviceGet(int* device, int ordinal) {
  return driver_call(__func__, nullptr, [&](Lock&) { *device = find_device(ordinal).ordinal; });
}

Status cuDeviceGetName(char* name, int room, int device) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    require(room > 0, kInvalidValue, "there is no room for the name");
    std::snprintf(name, room, "%s", find_device(device).name.c_str());
  });
}

Status cuDeviceGetAttribute(int* value, int attribute, int device) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    find_device(device);
    require(attribute == kCapabilityMajor || attribute == kCapabilityMinor, kInvalidValue,
            "the simulator has no such attribute");
    *value = attribute == kCapabilityMajor ? kMajor : kMinor;
  });
}

Status cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return driver_call(__func__, nullptr, [&](Lock&) { *bytes = find_device(device).capacity; });
}

Status cuDevicePrimaryCtxRetain(ContextHandle* context, int device) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    *context = reinterpret_cast<ContextHandle>(&find_device(device));
  });
}

Status cuDevicePrimaryCtxRelease_v2(int device) {
  return driver_call(__func__, nullptr, [&](Lock&) { find_device(device); });
}

Status cuCtxGetCurrent(ContextHandle* context) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    require_initialized();
    *context = reinterpret_cast<ContextHandle>(current_context);
  });
}

Status cuCtxSetCurrent(ContextHandle context) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    require_initialized();
    Device* const wanted = reinterpret_cast<Device*>(context);
    bool exists = !wanted;
    for (const Device& device : machine().devices) exists |= &device == wanted;
    require(exists, kInvalidContext, "there is no such context");
    current_context = wanted;
  });
}

}  // namespace plait::gpu::simulator
