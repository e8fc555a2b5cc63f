// A fused pass (engine/native/fusion.h) on a GPU, where it is one kernel.
//
// The leader launches it for all the tasks. The members then retire, since the blocks of their
// arrays keep the order from there, and the leader stays until the device has finished. The leader
// waits for nothing: if the kernel is not ready, memory is short, or a task must wait for an index
// check, each task is launched by itself.
#pragma once

#include "engine/gpu/native/program.h"
#include "engine/native/fusion.h"

namespace plait::gpu {

// The tasks of a pass, as the operands of a single task.
struct Pass {
  struct Place {
    size_t slot;  // the scratch slot stands for a register
    int64_t offset;
  };

  explicit Pass(const Fusion& fusion);

  // Set by the GPU back end. It returns null if the kernel is not ready, and needs no GIL.
  static inline std::shared_ptr<const StagedProgram> (*find_program)(const Pass&) = nullptr;

  size_t slots() const { return kFirstArraySlot + accesses.size(); }

  const Fusion& fusion;
  Accesses accesses;  // all but those to registers, each with a slot of its own
  Scalars scalars;
  std::vector<Place> places;  // of each of the fusion's values
  int64_t bytes_allocated = 0;
};

}  // namespace plait::gpu
