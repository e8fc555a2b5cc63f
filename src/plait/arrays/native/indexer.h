#pragma once

#include <span>

#include "engine/native/array.h"

namespace plait {

// The view that a basic key selects, or null for another key.
nb::object select(nb::handle self, PyObject* const& key);

// What `take_points` and `put_points` take for a key of basic parts and arrays of indices: the view
// that the basic parts select, and the points in it that the arrays select.
struct Points {
  Points(nb::handle array, std::span<PyObject* const> items);

  nb::object view;
  nb::list indices, axes, labels;
  nb::object position;
};

// Gives such a view its origin. Autograd, which is a layer above, sets it.
inline void (*record_basic_index)(Array& array, std::span<PyObject* const> key,
                                  Array& view) = nullptr;

void bind_indexers(nb::module_& module);

}  // namespace plait
