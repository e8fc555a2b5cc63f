// The driver's functions that allocate, free, copy and fill.
#include <algorithm>
#include <cstring>

#include "engine/gpu/simulator/native/entry_points.h"

namespace plait::gpu::simulator {
namespace {

constexpr unsigned kWriteCombinedMemory = 4;

void* pointer_to(Address address) { return reinterpret_cast<void*>(address); }

size_t free_bytes(const Device& device) {
  const size_t used = machine().memory.bytes_allocated(device.ordinal);
  return device.capacity - std::min(used, device.capacity);
}

Address allocate(size_t bytes, int device, const std::string& owner) {
  require(bytes > 0, kInvalidValue, "an allocation cannot be empty");
  const Address address = machine().memory.allocate(bytes, device, owner);
  require(address != 0, kOutOfMemory, "out of memory");
  return address;
}

void release(Lock& lock, Address address, bool is_pinned) {
  const Device& device = current_device();
  Allocation* const allocation = machine().memory.find(address);
  require(allocation && allocation->address == address && !allocation->is_freed &&
              (allocation->device == kPinned) == is_pinned,
          kInvalidValue, "the address is not that of a live allocation of this kind");
  machine().free(lock, *allocation);
  require_alive(device);
}

// A real driver takes pageable memory, but the copy then makes the host wait.
void require_allocated(Address address, size_t bytes) {
  const Allocation* const allocation = machine().memory.find(address);
  if (!allocation && machine().memory.is_foreign(address, bytes)) return;
  require(allocation, kInvalidValue, "the address is neither device memory nor pinned memory");
  require(!allocation->is_freed, kInvalidValue, "the memory has been freed");
  require(bytes <= allocation->address + allocation->bytes - address, kInvalidValue,
          "the range goes past the end of its allocation");
}

}  // namespace

Status cuMemAlloc_v2(Address* address, size_t bytes) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    const Device& device = current_device();
    require(bytes <= free_bytes(device), kOutOfMemory, "out of memory");
    *address = allocate(bytes, device.ordinal, device.name);
  });
}

Status cuMemFree_v2(Address address) {
  return driver_call(__func__, nullptr, [&](Lock& lock) { release(lock, address, false); });
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    *free = free_bytes(current_device());
    *total = current_device().capacity;
  });
}

Status cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  return driver_call(__func__, nullptr, [&](Lock&) {
    current_device();
    require(flags <= (kPortableMemory | kMappedMemory | kWriteCombinedMemory), kInvalidValue,
            "unknown flags for pinned memory");
    *address = pointer_to(allocate(bytes, kPinned, "pinned memory"));
  });
}

Status cuMemFreeHost(void* address) {
  return driver_call(__func__, nullptr,
                     [&](Lock& lock) { release(lock, reinterpret_cast<Address>(address), true); });
}

Status cuMemcpyAsync(Address to, Address from, size_t bytes, StreamHandle stream) {
  return driver_call(__func__, stream, [&](Lock&) {
    Stream& on = find_stream(stream);
    current_device();
    if (bytes == 0) return;
    require_allocated(to, bytes);
    require_allocated(from, bytes);
    require(std::max(to, from) - std::min(to, from) >= bytes, kInvalidValue,
            "the two sides of a copy overlap");
    const auto copy = [=]() -> std::vector<Touch> {
      std::memcpy(pointer_to(to), pointer_to(from), bytes);
      return {{from, bytes, false}, {to, bytes, true}};
    };
    machine().push(on, "a copy", copy, true);
  });
}

Status cuMemsetD8Async(Address to, unsigned char byte, size_t bytes, StreamHandle stream) {
  return driver_call(__func__, stream, [&](Lock&) {
    Stream& on = find_current_stream(stream);
    if (bytes == 0) return;
    require_allocated(to, bytes);
    machine().push(on, "a fill", [=]() -> std::vector<Touch> {
      std::memset(pointer_to(to), byte, bytes);
      return {{to, bytes, true}};
    });
  });
}

}  // namespace plait::gpu::simulator
