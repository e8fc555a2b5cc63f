#pragma once

#include "engine/native/python.h"

namespace plait {

void bind_fourier(nb::module_& module);

}  // namespace plait
