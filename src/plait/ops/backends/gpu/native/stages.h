#pragma once

#include "engine/native/python.h"

namespace plait::gpu {

// The class with which Python builds a staged program.
void bind_stages(nb::module_& module);

}  // namespace plait::gpu
