#pragma once

#include "ops/backends/cpu/native/kernels.h"

namespace plait {

void bind_layers(nb::module_& module);

}  // namespace plait
