// How autograd handles arrays: it calls ordinary operators, which may run any Python code.
#pragma once

#include "engine/native/array.h"
#include "engine/native/callbacks.h"
#include "engine/native/numpy.h"

namespace plait::autograd {

inline Array& array_of(nb::handle object) {
  Array* array = Array::from(object);
  if (!array) throw nb::type_error("expected an array");
  return *array;
}

inline const Layout& layout_of(nb::handle array) { return *array_of(array).layout; }

// As `_core.alias`: an array on the same elements, of which autograd knows nothing.
inline nb::object alias(const Array& array, nb::handle array_class = python.NDArray) {
  nb::object result = array.view(array_class, *array.layout, array.offset);
  Array& detached = array_of(result);
  detached.is_detached = true;
  Py_CLEAR(detached.base);
  return result;
}

template <class... Handles>
nb::object call_with(nb::handle function, const Handles&... arguments) {
  PyObject* const pointers[] = {arguments.ptr()...};
  return vectorcall(function, pointers, sizeof...(arguments), nullptr);
}

// `F.name(...)`, and `_core.name(...)`.
#define PLAIT_F(name, ...) call_with(PLAIT_ATTRIBUTE(python.F, name), __VA_ARGS__)
#define PLAIT_CORE(name, ...) call_with(PLAIT_ATTRIBUTE(core_module, name), __VA_ARGS__)
inline nb::handle core_module;

// A real array's gradient is the real part of a complex one.
inline nb::object matching_kind(nb::handle gradient, nb::handle dtype) {
  const auto is_complex = [](nb::handle each) { return PyDataType_ISCOMPLEX(each.ptr()); };
  const bool takes_part = is_complex(layout_of(gradient).dtype) && !is_complex(dtype);
  return takes_part ? PLAIT_F(real_part, gradient) : nb::borrow(gradient);
}

// The array itself if it has that dtype.
inline nb::object as_dtype(nb::object array, nb::handle dtype) {
  if (layout_of(array).dtype.is(dtype)) return array;
  return PLAIT_F(cast, matching_kind(array, dtype), dtype);
}

inline void add_in_place(nb::handle total, nb::handle term) {
  static const nb::handle keywords = nb::make_tuple(PLAIT_NAME(out)).release();
  PyObject* const arguments[] = {total.ptr(), term.ptr(), total.ptr()};
  vectorcall(PLAIT_ATTRIBUTE(python.F, add), arguments, 2, keywords.ptr());
}

// The part of a contiguous array's `gradient` that belongs to a view of that array, which starts
// `offset` bytes into it. The gradient is contiguous, and may be wider.
inline nb::object view_like(nb::handle whole, const Layout& view, int64_t offset) {
  const nb::object gradient = matching_kind(whole, view.dtype);
  const int64_t scale = layout_of(gradient).itemsize / view.itemsize;
  Dims strides = view.strides;
  for (int64_t& stride : strides) stride *= scale;
  return PLAIT_CORE(strided_view, gradient, view.shape_tuple, tuple_from(strides),
                    checked(PyLong_FromLongLong(scale * offset)));
}

}  // namespace plait::autograd
