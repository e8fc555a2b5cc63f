// What the core knows of a device. Python's Context derives from it, one object to a device.
#pragma once

#include <cstdint>

namespace plait {

namespace gpu {
class Device;
}

// A counter-based generator. A draw takes its number at the call, so draws need no ordering among
// themselves, and one that fails or is skipped does not disturb the next.
struct Generator {
  uint64_t key = 0;
  uint64_t draws = 0;
};

// Guarded by the GIL.
struct Device {
  bool is_gpu;
  Generator generator;
  gpu::Device* open_gpu = nullptr;
};

}  // namespace plait
