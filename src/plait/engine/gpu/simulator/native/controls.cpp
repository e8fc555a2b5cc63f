// The functions of simulator.h that look at the machine or steer it.
#include <stdexcept>

#include "engine/gpu/simulator/native/calls.h"

namespace plait::gpu::simulator {
namespace {

Device& device_at(int ordinal) {
  if (ordinal < 0 || static_cast<size_t>(ordinal) >= machine().devices.size()) {
    throw std::invalid_argument("there is no simulated device " + std::to_string(ordinal));
  }
  return machine().devices[ordinal];
}

}  // namespace

int add_device(std::string name) {
  const Lock lock(machine().mutex);
  return machine().add_device(std::move(name)).ordinal;
}

std::optional<Extent> find_allocation(Address address) {
  const Lock lock(machine().mutex);
  const Allocation* const allocation = machine().memory.find(address);
  if (!allocation || allocation->is_freed) return std::nullopt;
  return Extent(*allocation);
}

void register_memory(Address address, size_t bytes) {
  const Lock lock(machine().mutex);
  machine().memory.add_foreign(address, bytes);
}

void unregister_memory(Address address, size_t bytes) {
  const Lock lock(machine().mutex);
  machine().memory.remove_foreign(address, bytes);
}

void seed(uint64_t seed) {
  const Lock lock(machine().mutex);
  machine().random.seed(seed);
}

void stall() {
  Lock lock(machine().mutex);
  machine().stall(lock);
}

void resume() {
  const Lock lock(machine().mutex);
  machine().resume();
}

void set_capacity(int ordinal, size_t bytes) {
  const Lock lock(machine().mutex);
  device_at(ordinal).capacity = bytes;
}

size_t bytes_allocated(int ordinal) {
  const Lock lock(machine().mutex);
  return machine().memory.bytes_allocated(device_at(ordinal).ordinal);
}

size_t pinned_bytes() {
  const Lock lock(machine().mutex);
  return machine().memory.bytes_allocated(kPinned);
}

size_t queued(int ordinal) {
  const Lock lock(machine().mutex);
  const Device& device = device_at(ordinal);
  size_t count = 0;
  for (const Stream& stream : machine().streams) {
    if (stream.device == &device) count += stream.queue.size();
  }
  return count;
}

Status crash(StreamHandle stream) {
  return locked([&](Lock&) {
    machine().push(find_stream(stream), "a kernel", []() -> std::vector<Touch> {
      throw std::runtime_error("an illegal memory access was encountered");
    });
  });
}

}  // namespace plait::gpu::simulator
