#pragma once

#include "engine/native/python.h"

namespace plait {

// Installs the handlers for fork and for the last stage of exit.
void bind_lifecycle(nb::module_& module);

}  // namespace plait
