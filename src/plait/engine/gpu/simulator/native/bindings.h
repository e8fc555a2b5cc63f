#pragma once

#include <nanobind/nanobind.h>

namespace plait::gpu::simulator {

// Adds the simulator's controls to a Python module.
void bind(nanobind::module_& module);

}  // namespace plait::gpu::simulator
