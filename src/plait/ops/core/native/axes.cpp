#include "ops/core/native/axes.h"

#include <algorithm>
#include <vector>

namespace plait {
namespace {

// Each merged axis, as its size and a tuple of its stride in each of the Specs.
nb::list merged_axes(nb::args specs) {
  Dims shape = dims_from(PLAIT_ATTRIBUTE(specs[0], shape));
  std::vector<Dims> strides;
  for (nb::handle spec : specs) {
    if (!std::ranges::equal(dims_from(PLAIT_ATTRIBUTE(spec, shape)), shape)) {
      throw std::invalid_argument("the arrays differ in shape");
    }
    strides.push_back(dims_from(PLAIT_ATTRIBUTE(spec, strides)));
  }
  merge_axes(shape, strides);
  nb::list axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dims along;
    for (const Dims& each : strides) along.push_back(each[axis]);
    axes.append(nb::make_tuple(shape[axis], tuple_from(along)));
  }
  return axes;
}

}  // namespace

void merge_axes(Dims& shape, std::span<Dims> strides) {
  size_t rank = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t size = shape[axis];
    if (size <= 1) continue;
    const auto continues = [&](const Dims& each) { return each[rank - 1] == size * each[axis]; };
    if (rank > 0 && std::ranges::all_of(strides, continues)) {
      shape[rank - 1] *= size;
    } else {
      shape[rank++] = size;
    }
    for (Dims& each : strides) each[rank - 1] = each[axis];
  }
  shape.resize(rank);
  for (Dims& each : strides) each.resize(rank);
}

void bind_axes(nb::module_& module) { module.def("merged_axes", merged_axes); }

}  // namespace plait
