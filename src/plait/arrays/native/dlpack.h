#pragma once

#include "engine/native/python.h"

namespace plait {

void bind_dlpack(nb::module_& module);

}  // namespace plait
