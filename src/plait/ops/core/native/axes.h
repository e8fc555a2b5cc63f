// Merges the axes of arrays that are traversed together, so that loops have as few as possible.
#pragma once

#include "engine/native/layout.h"

namespace plait {

// Rewrites a shape, and the strides of each array of that shape, with the fewest axes that keep the
// row-major order. Axes of size 1 are dropped, so none may remain. The arrays must not be empty.
void merge_axes(Dims& shape, std::span<Dims> strides);

void bind_axes(nb::module_& module);

}  // namespace plait
