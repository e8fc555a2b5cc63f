// The CPU's kernels within a GPU operator: to pack and unpack copies, and on a simulated GPU.
#pragma once

#include "ops/backends/cpu/native/kernels.h"
#include "ops/backends/gpu/native/records.h"

namespace plait::gpu {

class HostKernels {
 public:
  using Slots = std::vector<char*>;

  explicit HostKernels(nb::list steps) {
    for (nb::handle step : steps) kernels_.push_back(nb::cast<const Step&>(step).kernel);
  }

  static Slots slots_of(const Run& run, int site) {
    Slots slots(run.program.slots);
    const auto fill = [&](size_t slot) {
      slots[slot] = reinterpret_cast<char*>(run.address(site, static_cast<int>(slot), 0));
    };
    fill(kScalarSlot);
    fill(kScratchSlot);
    for (const Access& access : run.accesses()) fill(access.slot);
    return slots;
  }

  // On this one thread. May throw a Fault.
  void run(const Slots& slots) const {
    for (const auto& kernel : kernels_) {
      for (int64_t chunk = 0; chunk < kernel->chunks; ++chunk) kernel->run(slots.data(), chunk);
    }
  }

 private:
  std::vector<std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace plait::gpu
