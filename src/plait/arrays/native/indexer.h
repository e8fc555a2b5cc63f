#pragma once

#include "engine/native/python.h"

namespace plait {

void bind_indexers(nb::module_& module);

}  // namespace plait
