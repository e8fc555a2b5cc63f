#pragma once

#include "engine/gpu/simulator/native/simulator.h"
#include "entry.h"

namespace stand_in {

// Runs every thread of the grid, and returns the bytes that they read and wrote. It throws a
// std::runtime_error in place of an access that is misaligned or outside every allocation.
std::vector<plait::gpu::simulator::Touch> run(const Entry& entry,
                                              const plait::gpu::simulator::LaunchShape& shape,
                                              void** parameters);

}  // namespace stand_in
