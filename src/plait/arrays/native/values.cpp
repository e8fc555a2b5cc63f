// Readable, the mixin that turns an array of one element into a Python number. What it cannot do at
// once, it leaves to methods of the array's class, which wait or refuse.
#include "arrays/native/values.h"

#include "engine/native/float_mode.h"
#include "engine/native/results.h"

namespace plait {
namespace {

const Array& array_of(PyObject* self) {
  const Array* array = Array::from(self);
  if (!array) refuse("ArgumentTypeError", "only an array has a value to read");
  return *array;
}

nb::object call_method(nb::handle self, nb::handle name) { return call(nb::getattr(self, name)); }

nb::object item_of(PyObject* self) {
  const Array& array = array_of(self);
  // A trace lists each read as a task, and inside a task a read is refused.
  const DType dtype = dtype_from(array.layout->dtype);
  const bool is_direct =
      array.layout->size == 1 && !is_complex(dtype) && !is_tracing && !this_thread.task;
  const char* data = is_direct ? ready_data(array) : nullptr;
  if (!data) return call_method(call_method(self, PLAIT_NAME(asscalar)), PLAIT_NAME(item));

  callers.allowance = kInlineAllowance;  // as after any other read
  const DefaultFloatMode float_mode;
  const Element element = Element::load(dtype, data);
  if (is_real(element.dtype)) return checked(PyFloat_FromDouble(element.real));
  if (element.dtype == DType::boolean) return nb::bool_(element.integer != 0);
  return checked(element.dtype == DType::uint64 ? PyLong_FromUnsignedLongLong(element.integer)
                                                : PyLong_FromLongLong(element.integer));
}

PyObject* item(PyObject* self, PyObject*) {
  return entry_point([&] { return item_of(self); });
}

PyObject* to_float(PyObject* self) {
  return entry_point([&] { return checked(PyNumber_Float(item_of(self).ptr())); });
}

PyObject* to_int(PyObject* self) {
  return entry_point([&] { return checked(PyNumber_Long(item_of(self).ptr())); });
}

PyObject* to_index(PyObject* self) {
  return entry_point([&] {
    const Layout& layout = *array_of(self).layout;
    if (layout.shape.size() > 0 || !is_integral(dtype_from(layout.dtype))) {
      call_method(self, PLAIT_NAME(_check_index));
    }
    return item_of(self);
  });
}

int to_bool(PyObject* self) {
  const nb::object value = nb::steal(entry_point([&] {
    return array_of(self).layout->size == 1 ? item_of(self)
                                            : call_method(self, PLAIT_NAME(_truth_of_other_size));
  }));
  return value.is_valid() ? PyObject_IsTrue(value.ptr()) : -1;
}

PyMethodDef methods[] = {
    {"item", item, METH_NOARGS, "item(self)\n--\n\nThe only element, as a Python number."}, {}};

PyType_Slot slots[] = {
    {Py_nb_float, reinterpret_cast<void*>(to_float)},
    {Py_nb_int, reinterpret_cast<void*>(to_int)},
    {Py_nb_index, reinterpret_cast<void*>(to_index)},
    {Py_nb_bool, reinterpret_cast<void*>(to_bool)},
    {Py_tp_methods, methods},
    {},
};

PyType_Spec spec = {"plait._core.Readable", sizeof(PyObject), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

}  // namespace

void bind_values(nb::module_& module) { module.attr("Readable") = checked(PyType_FromSpec(&spec)); }

}  // namespace plait
