// CPU kernels that run inside a GPU operator. They pack and unpack copies, and do all the work of a
// simulated GPU.
#pragma once

#include "ops/backends/cpu/native/kernels.h"
#include "ops/backends/gpu/native/commands.h"

namespace plait::gpu {

class HostKernels {
 public:
  using Slots = std::vector<char*>;

  explicit HostKernels(nb::list steps) {
    for (nb::handle step : steps) kernels_.push_back(nb::cast<const Step&>(step).kernel);
  }

  explicit HostKernels(std::shared_ptr<const Kernel> kernel) : kernels_{std::move(kernel)} {}

  static Slots slots_of(const OperatorRun& run, int location) {
    Slots slots(run.program.slots);
    const auto fill = [&](size_t slot) {
      slots[slot] = reinterpret_cast<char*>(run.address(location, static_cast<int>(slot), 0));
    };
    fill(kScalarSlot);
    fill(kScratchSlot);
    for (const Access& access : run.accesses()) fill(access.slot);
    return slots;
  }

  // Runs all the chunks on the calling thread. May throw a Fault.
  void run(const Slots& slots) const {
    for (const auto& kernel : kernels_) {
      for (int64_t chunk = 0; chunk < kernel->chunks; ++chunk) kernel->run(slots.data(), chunk);
    }
  }

 private:
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace plait::gpu
