// A fused pass (engine/native/fusion.h) on a GPU, where it is one kernel.
//
// The leader launches it for all the tasks. The members then retire, since the blocks of their
// arrays keep the order from there, and the leader stays until the device has finished. The leader
// waits for nothing: if the kernel is not ready, memory is short, or a task must wait for an index
// check, each task is launched by itself.
//
// The first stage of a closing reduction is one launch, and the pass's kernel takes its place. The
// leader then enqueues the reduction's other stages as they are. So in a pass, a reduction keeps
// its own slots, scalars and scratch.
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

  // Set by the GPU back end. Its program has one stage, which launches the kernel. It returns null
  // if that is not ready, and needs no GIL.
  static inline std::shared_ptr<const StagedProgram> (*find_program)(const Pass&) = nullptr;

  const Fusion& fusion;
  Task* const reducing;  // the last task, if that is a reduction
  size_t slots = kFirstArraySlot;
  Accesses accesses;  // all but those to registers, each with a slot of its own
  Scalars scalars;
  std::vector<Place> places;  // of each of the fusion's values
  int64_t scratch_bytes = 0, bytes_allocated = 0;
};

}  // namespace plait::gpu
