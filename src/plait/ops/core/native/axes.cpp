#include "ops/core/native/axes.h"

#include <vector>

namespace plait {
namespace {

// A rule's integer, which may be a Size and so must be computed with by Python.
struct Integer {
  bool operator==(const Integer& other) const { return object.equal(other.object); }
  bool operator<=(int other) const { return object <= nb::int_(other); }
  Integer operator*(const Integer& other) const { return {object * other.object}; }

  nb::object object;
};

std::vector<Integer> integers_from(nb::handle sequence) {
  std::vector<Integer> integers;
  for (nb::handle item : sequence) integers.push_back({nb::borrow(item)});
  return integers;
}

// Each merged axis, as its size and a tuple of its stride in each of the Specs.
nb::list merged_axes(nb::args specs) {
  auto shape = integers_from(PLAIT_ATTRIBUTE(specs[0], shape));
  std::vector<std::vector<Integer>> strides;
  for (nb::handle spec : specs) {
    if (integers_from(PLAIT_ATTRIBUTE(spec, shape)) != shape) {
      throw std::invalid_argument("the arrays differ in shape");
    }
    strides.push_back(integers_from(PLAIT_ATTRIBUTE(spec, strides)));
  }
  merge_axes(shape, strides);
  nb::list axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    nb::list along;
    for (const auto& each : strides) along.append(each[axis].object);
    axes.append(nb::make_tuple(shape[axis].object, nb::tuple(along)));
  }
  return axes;
}

}  // namespace

void bind_axes(nb::module_& module) { module.def("merged_axes", merged_axes); }

}  // namespace plait
