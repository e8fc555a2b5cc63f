#pragma once

#include "engine/native/array.h"

namespace plait {

// The view that a basic key selects, or null for another key.
nb::object select(nb::handle self, PyObject* const& key);

// Gives such a view its origin. Autograd, which is a layer above, sets it.
inline void (*record_basic_index)(Array& array, std::span<PyObject* const> key,
                                  Array& view) = nullptr;

void bind_indexers(nb::module_& module);

}  // namespace plait
