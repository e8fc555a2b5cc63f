#include "ops/backends/cpu/native/operand.h"

#include <numeric>

namespace plait {
namespace {

nb::handle native_class;

const NativeSpec* as_native(nb::handle spec) {
  return spec.type().is(native_class) ? nb::inst_ptr<NativeSpec>(spec) : nullptr;
}

}  // namespace

Place::Place(nb::handle spec) {
  const NativeSpec* native = as_native(spec);
  slot = native ? native->slot : nb::cast<size_t>(PLAIT_ATTRIBUTE(spec, slot));
  offset = native ? native->offset : nb::cast<int64_t>(PLAIT_ATTRIBUTE(spec, offset));
}

Dims shape_of(nb::handle spec) {
  const NativeSpec* native = as_native(spec);
  return native ? native->shape : dims_from(PLAIT_ATTRIBUTE(spec, shape));
}

Dims strides_of(nb::handle spec) {
  const NativeSpec* native = as_native(spec);
  return native ? native->strides : dims_from(PLAIT_ATTRIBUTE(spec, strides));
}

DType dtype_of(nb::handle spec) {
  const NativeSpec* native = as_native(spec);
  return native ? native->dtype : dtype_from(PLAIT_ATTRIBUTE(spec, dtype));
}

int64_t size_of(nb::handle spec) {
  const NativeSpec* native = as_native(spec);
  if (!native) return nb::cast<int64_t>(PLAIT_ATTRIBUTE(spec, size));
  return std::reduce(native->shape.begin(), native->shape.end(), int64_t{1}, std::multiplies());
}

void bind_operands(nb::module_& module) {
  native_class =
      nb::class_<NativeSpec>(module, "NativeSpec", nb::is_final())
          .def_prop_ro("shape", [](const NativeSpec& self) { return tuple_from(self.shape); })
          .def_prop_ro("strides", [](const NativeSpec& self) { return tuple_from(self.strides); })
          .def_prop_ro("slot",
                       [](const NativeSpec& self) { return static_cast<int64_t>(self.slot); })
          .def_ro("offset", &NativeSpec::offset);
}

}  // namespace plait
