// A scalar is an array of no axes whose class says so, and np/_scalars.py defines those classes.
// Its storage is an ordinary variable, so it can be pending, failed, recorded or on a GPU.
//
// Calls on ready values have *shortcuts*, which need no plan. A shortcut gives the class and the
// bits that the plan would, and it declines whatever the plan would refuse or warn of. So nothing
// can tell whether it was taken.
#pragma once

#include <array>

#include "arrays/native/values.h"

namespace plait::np {

inline constexpr size_t kDTypes = static_cast<size_t>(DType::complex128) + 1;

// What Python lends. They are never freed.
struct Lent {
  PyTypeObject *ndarray, *boolean, *integer, *real, *weak_real, *complex;
  nb::handle host;         // cpu(0)
  nb::handle copy;         // the operator, which gives an ndarray
  nb::handle is_variable;  // for autograd
  std::array<nb::handle, kDTypes> dtypes;
  std::array<std::array<DType, kDTypes>, kDTypes> promoted;
};
inline Lent lent;

inline nb::handle numpy_dtype(DType dtype) { return lent.dtypes[static_cast<size_t>(dtype)]; }
inline DType promote(DType a, DType b) {
  return a == b ? a : lent.promoted[static_cast<size_t>(a)][static_cast<size_t>(b)];
}

// Nothing if it is not one of Plait's dtypes, in this machine's byte order.
std::optional<DType> find_dtype(PyArray_Descr* descriptor);

void destroy_scalar(PyObject* self);
inline bool is_scalar(PyObject* object) { return Py_TYPE(object)->tp_dealloc == destroy_scalar; }
// An array of a subclass, or of `nd`, is not.
inline bool is_ours(PyObject* object) {
  return Py_TYPE(object) == lent.ndarray || is_scalar(object);
}
inline bool is_integer_scalar(PyObject* object) { return Py_TYPE(object) == lent.integer; }
inline bool is_weak_scalar(PyObject* object) { return Py_TYPE(object) == lent.weak_real; }

inline PyTypeObject* scalar_class(DType dtype) {
  if (is_complex(dtype)) return lent.complex;
  return is_real(dtype) ? lent.real : dtype == DType::boolean ? lent.boolean : lent.integer;
}

inline nb::object copy_of(PyObject* array) { return vectorcall(lent.copy, &array, 1, nullptr); }

// For a result of `plait.np` that its caller has not seen yet.
void set_class(nb::handle array, PyTypeObject* array_class);

// A value or a tuple of them, with Python's integers for the integer scalars, which it waits for.
nb::object with_integers(PyObject* value);

// A scalar on a host context. The caller stores its value before it lets go of the GIL.
nb::object new_scalar(DType dtype, nb::handle context, bool is_weak = false);
inline char* data_of(nb::handle array) {
  return reinterpret_cast<Array*>(array.ptr())->variable->data();
}

// Traces and debug mode must see each call, and with no inline limit each is to be queued.
inline bool allows_shortcuts(const Modes& modes) {
  return !is_tracing && checks_of(modes) == Checks::none && callers.inline_limit > 0;
}

// As `ready_data`, but also null if autograd may have to record the call.
inline char* shortcut_data(const Array& array, const Modes& modes, Mode mode = Mode::read) {
  return modes.recording && array.may_have_gradient() ? nullptr : ready_data(array, mode);
}

// The default context, or null if that is a GPU.
nb::handle default_host_context(const Modes& modes);

bool read_numpy_scalar(PyObject* object, Element& element);

// Reads a Python or NumPy number, or a ready array of no axes. Such an array must be on `context`,
// and sets it if it is null. It declines a complex number.
inline bool read_element(PyObject* object, const Modes& modes, nb::handle& context,
                         Element& element) {
  if (PyFloat_CheckExact(object)) {
    element = {DType::float64, true, {.real = PyFloat_AS_DOUBLE(object)}};
    return true;
  }
  if (PyLong_CheckExact(object) || PyBool_Check(object)) {
    int overflow;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    const bool is_bool = PyBool_Check(object);
    element = {is_bool ? DType::boolean : DType::int64, !is_bool, {.integer = value}};
    return !overflow;
  }
  const Array* array = is_scalar(object) ? reinterpret_cast<Array*>(object) : Array::from(object);
  if (!array) return read_numpy_scalar(object, element);
  const Layout& layout = *array->layout;
  const char* data = layout.shape.size() == 0 ? shortcut_data(*array, modes) : nullptr;
  if (!data || (context && !context.is(layout.context))) return false;
  const DType dtype = dtype_in(layout);
  if (is_complex(dtype)) return false;
  context = layout.context;
  element = Element::load(dtype, data);
  element.is_weak = is_weak_scalar(object);
  // Widening a NaN, and narrowing it again, may change its bits.
  return element.dtype >= DType::float64 || element.real == element.real;
}

inline nb::object scalar_from(const Element& element, nb::handle context, bool is_weak = false) {
  nb::object scalar = new_scalar(element.dtype, context, is_weak);
  element.store(data_of(scalar));
  return scalar;
}

bool convert_element(Element& element, DType dtype);

// Converts it to `dtype`. Declines if that needs more than one rounding of a float.
inline bool cast(Element& element, DType dtype) {
  return element.dtype == dtype || convert_element(element, dtype);
}

}  // namespace plait::np
