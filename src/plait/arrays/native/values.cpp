// Readable, the mixin that turns an array of one element into a Python number, and gives any array
// its length and its iterator. What it cannot do at once, it leaves to methods of the array's
// class, which wait or refuse.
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

// Null if the array's class must read the element.
const char* direct_data(const Array& array) {
  // A trace lists each read as a task, and inside a task a read is refused.
  const bool is_direct = array.layout->size == 1 && !is_complex(dtype_in(*array.layout)) &&
                         !is_tracing && !this_thread.task;
  const char* data = is_direct ? ready_data(array) : nullptr;
  if (data) callers.allowance = kInlineAllowance;  // as after any other read
  return data;
}

nb::object item_of(PyObject* self) {
  const Array& array = array_of(self);
  const char* data = direct_data(array);
  if (!data) return call_method(call_method(self, PLAIT_NAME(asscalar)), PLAIT_NAME(item));

  const DefaultFloatMode float_mode;
  const Element element = Element::load(dtype_in(*array.layout), data);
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
    if (layout.shape.size() > 0 || !is_integral(dtype_in(layout))) {
      call_method(self, PLAIT_NAME(_check_index));
    }
    return item_of(self);
  });
}

int to_bool(PyObject* self) {
  if (const Array* array = Array::from(self); array && dtype_in(*array->layout) == DType::boolean) {
    if (const char* data = direct_data(*array)) return *data != 0;
  }
  const nb::object value = nb::steal(entry_point([&] {
    return array_of(self).layout->size == 1 ? item_of(self)
                                            : call_method(self, PLAIT_NAME(_truth_of_other_size));
  }));
  return value.is_valid() ? PyObject_IsTrue(value.ptr()) : -1;
}

Py_ssize_t length(PyObject* self) {
  const Array* array = Array::from(self);
  if (array && array->layout->shape.size() > 0) return array->layout->shape[0];
  entry_point(
      []() -> nb::object { refuse("ArgumentTypeError", "an array with no axes has no length"); });
  return -1;
}

// Python's own iterator over a sequence would end by raising an IndexError, which is slow, and
// would hide a failure of that class.
struct Iterator {
  PyObject ob_base;
  PyObject* array;
  Py_ssize_t position, size;

  static inline PyTypeObject* type = nullptr;
  static Iterator& of(PyObject* self) { return *reinterpret_cast<Iterator*>(self); }

  static PyObject* start(PyObject* array) {
    const Py_ssize_t size = length(array);
    PyObject* self = size < 0 ? nullptr : type->tp_alloc(type, 0);
    if (self) of(self).array = Py_NewRef(array), of(self).size = size;
    return self;
  }

  static PyObject* next(PyObject* self) {
    if (of(self).position == of(self).size) return nullptr;
    const nb::object key = nb::steal(PyLong_FromSsize_t(of(self).position++));
    return key.is_valid() ? PyObject_GetItem(of(self).array, key.ptr()) : nullptr;
  }

  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(type);
    Py_VISIT(of(self).array);
    return 0;
  }

  static void dealloc(PyObject* self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(of(self).array);
    type->tp_free(self);
    Py_DECREF(type);
  }
};

PyType_Slot iterator_slots[] = {
    {Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
    {Py_tp_iternext, reinterpret_cast<void*>(Iterator::next)},
    {Py_tp_traverse, reinterpret_cast<void*>(Iterator::traverse)},
    {Py_tp_dealloc, reinterpret_cast<void*>(Iterator::dealloc)},
    {},
};

PyType_Spec iterator_spec = {
    "plait._core.ArrayIterator", sizeof(Iterator), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, iterator_slots};

PyMethodDef methods[] = {
    {"item", item, METH_NOARGS, "item(self)\n--\n\nThe only element, as a Python number."}, {}};

PyType_Slot slots[] = {
    {Py_nb_float, reinterpret_cast<void*>(to_float)},
    {Py_nb_int, reinterpret_cast<void*>(to_int)},
    {Py_nb_index, reinterpret_cast<void*>(to_index)},
    {Py_nb_bool, reinterpret_cast<void*>(to_bool)},
    {Py_sq_length, reinterpret_cast<void*>(length)},
    {Py_tp_iter, reinterpret_cast<void*>(Iterator::start)},
    {Py_tp_methods, methods},
    {},
};

PyType_Spec spec = {"plait._core.Readable", sizeof(PyObject), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};

}  // namespace

void bind_values(nb::module_& module) {
  module.attr("Readable") = checked(PyType_FromSpec(&spec));
  Iterator::type =
      reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&iterator_spec)).release().ptr());
}

}  // namespace plait
