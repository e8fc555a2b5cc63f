#pragma once

#include "engine/native/python.h"

namespace plait {

// The view that a basic key selects, or null for another key.
nb::object select(nb::handle self, PyObject* const& key);

void bind_indexers(nb::module_& module);

}  // namespace plait
