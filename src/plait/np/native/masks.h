// Shortcuts for a key that is an array of bools. Each waits for no array unless it says so, and
// declines unless the mask is contiguous, on the host and ready.
#pragma once

#include "np/native/scalars.h"

namespace plait::np {

inline bool is_mask(const Array* array) {
  return array && dtype_in(*array->layout) == DType::boolean && array->layout->shape.size() > 0;
}

// `flatnonzero(mask)`, or null. It waits for the mask.
nb::object true_positions(const Array& mask, const Modes& modes);

// `array[mask]`, or null. It waits for the mask.
nb::object read_masked(const Array& array, const Array& mask, const Modes& modes);

// `array[mask] = value`, or false.
bool write_masked(const Array& array, const Array& mask, PyObject* value, const Modes& modes);

}  // namespace plait::np
