// Merges the axes of arrays that are traversed together, so that loops have as few as possible.
#pragma once

#include "engine/native/layout.h"

namespace plait {

// Rewrites a shape, and the strides of each array of that shape, with the fewest axes that keep the
// row-major order. Axes of size 1 are dropped, so none may remain. The arrays must not be empty.
template <class Numbers>
void merge_axes(Numbers& shape, std::span<std::type_identity_t<Numbers>> strides) {
  size_t rank = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto size = shape[axis];
    if (size <= 1) continue;
    const auto continues = [&](const Numbers& each) { return each[rank - 1] == size * each[axis]; };
    if (rank > 0 && std::ranges::all_of(strides, continues)) {
      shape[rank - 1] = shape[rank - 1] * size;
    } else {
      shape[rank++] = size;
    }
    for (Numbers& each : strides) each[rank - 1] = each[axis];
  }
  shape.resize(rank);
  for (Numbers& each : strides) each.resize(rank);
}

void bind_axes(nb::module_& module);

}  // namespace plait
