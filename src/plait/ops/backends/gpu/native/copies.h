// The stages that copy contiguous bytes between the host and a GPU, or between two GPUs.
#pragma once

#include "ops/backends/gpu/native/commands.h"

namespace plait::gpu {

// Each end is at one of the program's locations, or on the host.
std::shared_ptr<const Stage> copy_stage(int from_location, Operand from, int to_location,
                                        Operand to, int64_t bytes);

}  // namespace plait::gpu
