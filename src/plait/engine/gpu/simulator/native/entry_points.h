// The simulator's version of each function in the driver's table.
#pragma once

#include "engine/gpu/simulator/native/calls.h"

namespace plait::gpu::simulator {

#define PLAIT_DECLARE(name, ...) Status name(__VA_ARGS__);
PLAIT_DRIVER_FUNCTIONS(PLAIT_DECLARE)
#undef PLAIT_DECLARE

}  // namespace plait::gpu::simulator
