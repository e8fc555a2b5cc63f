// The programs of fused passes (engine/gpu/native/pass.h).
#pragma once

#include "engine/gpu/native/pass.h"
#include "engine/native/python.h"

namespace plait::gpu {

// A simulated GPU runs the CPU's fused kernel, so it has every program at once.
std::shared_ptr<const StagedProgram> simulate_pass(const Pass& pass);

void bind_fused(nb::module_& module);

}  // namespace plait::gpu
