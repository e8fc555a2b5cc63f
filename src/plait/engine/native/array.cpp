#include "engine/native/array.h"

#include "engine/native/numpy.h"

namespace plait {
namespace {

Array& array_of(PyObject* self) { return *reinterpret_cast<Array*>(self); }
const Layout& layout_of(PyObject* self) { return *array_of(self).layout; }

// Takes over one handle to `variable`.
nb::object make_array(nb::handle array_class, Variable& variable, const Layout& layout,
                      int64_t offset) {
  auto* type = reinterpret_cast<PyTypeObject*>(array_class.ptr());
  auto* array = reinterpret_cast<Array*>(type->tp_alloc(type, 0));
  if (!array) {
    --variable.handles;
    scheduler.release(variable);
    throw nb::python_error();
  }
  layout.inc_ref();
  array->variable = &variable;
  array->layout = &layout;
  array->offset = offset;
  return nb::steal(&array->ob_base);
}

// The collector reaches these through the array classes, which are Python's.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(array_of(self).origin);
  return 0;
}

int clear(PyObject* self) {
  Py_CLEAR(array_of(self).origin);
  return 0;
}

void dealloc(PyObject* self) {
  auto* array = reinterpret_cast<Array*>(self);
  clear(self);
  --array->variable->handles;
  scheduler.release(*array->variable);
  array->layout->dec_ref();
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyGetSetDef properties[] = {
    {"shape", [](PyObject* self, void*) { return Py_NewRef(layout_of(self).shape_tuple.ptr()); },
     nullptr, "The size of each axis.", nullptr},
    {"ndim", [](PyObject* self, void*) { return PyLong_FromSize_t(layout_of(self).shape.size()); },
     nullptr, "The number of axes.", nullptr},
    {"size", [](PyObject* self, void*) { return PyLong_FromLongLong(layout_of(self).size); },
     nullptr, "The number of elements.", nullptr},
    {"context", [](PyObject* self, void*) { return Py_NewRef(layout_of(self).context.ptr()); },
     nullptr, "The device that holds the array.", nullptr},
    {"_strides",
     [](PyObject* self, void*) { return tuple_from(layout_of(self).strides).release().ptr(); },
     nullptr, nullptr, nullptr},
    {"_dtype", [](PyObject* self, void*) { return Py_NewRef(layout_of(self).dtype.ptr()); },
     nullptr, nullptr, nullptr},
    {"_storage", [](PyObject* self, void*) { return PyLong_FromVoidPtr(array_of(self).variable); },
     nullptr, nullptr, nullptr},
    {"_is_whole",
     [](PyObject* self, void*) { return PyBool_FromLong(array_of(self).is_whole_storage()); },
     nullptr, nullptr, nullptr},
    {"_version",
     [](PyObject* self, void*) {
       return PyLong_FromUnsignedLongLong(array_of(self).variable->version);
     },
     nullptr, nullptr, nullptr},
    {"_last_writer",
     [](PyObject* self, void*) {
       return PyUnicode_FromString(array_of(self).variable->last_writer);
     },
     nullptr, nullptr, nullptr},
    {"_origin",
     [](PyObject* self, void*) {
       return Py_NewRef(array_of(self).origin ? array_of(self).origin : Py_None);
     },
     [](PyObject* self, PyObject* origin, void*) {
       Py_XSETREF(array_of(self).origin, origin == Py_None ? nullptr : Py_XNewRef(origin));
       return 0;
     },
     nullptr, nullptr},
    {},
};

PyType_Slot slots[] = {
    {Py_tp_dealloc, reinterpret_cast<void*>(dealloc)},
    {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
    {Py_tp_clear, reinterpret_cast<void*>(clear)},
    {Py_tp_getset, properties},
    {},
};

PyType_Spec spec = {"plait._core.Array", sizeof(Array), 0,
                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                    slots};

void drop_view(PyObject* capsule) {
  auto* variable = static_cast<Variable*>(PyCapsule_GetPointer(capsule, nullptr));
  --variable->views;
  scheduler.release(*variable);
}

nb::object allocate(nb::handle array_class, nb::handle description) {
  nb::object array = Array::fresh(array_class, *Layout::of(description));
  allocate_or_refuse(*Array::from(array)->variable);
  return array;
}

nb::object adopt(nb::handle array_class, nb::handle host, nb::handle description) {
  const LayoutRef layout = Layout::of(description);
  char* first = PyArray_BYTES(reinterpret_cast<PyArrayObject*>(host.ptr()));
  Variable* variable = Variable::for_foreign_array(first + layout->lowest,
                                                   layout->end - layout->lowest, Kept(host.ptr()));
  return make_array(array_class, *variable, *layout, -layout->lowest);
}

// The same elements as another object, which autograd knows nothing of.
nb::object alias(nb::handle object, nb::handle array_class) {
  const Array* array = Array::from(object);
  if (!array) throw nb::type_error("expected an array");
  return array->view(array_class.is_none() ? object.type() : array_class, *array->layout,
                     array->offset);
}

nb::object expose(nb::handle object) {
  const Array* array = Array::from(object);
  if (!array || !array->variable->data() || !array->variable->is_free_for(Mode::update)) {
    throw nb::value_error("only a computed host array that no task uses can be exposed");
  }
  return numpy_view(*array->variable, *array->layout, array->offset, /*writable=*/true);
}

// Pickle makes an object before it reads the contents. Nothing else may be using either array.
void exchange(nb::handle one, nb::handle other) {
  if (!Array::from(one) || !Array::from(other)) throw nb::type_error("expected two arrays");
  auto &a = *reinterpret_cast<Array*>(one.ptr()), &b = *reinterpret_cast<Array*>(other.ptr());
  std::swap(a.variable, b.variable);
  std::swap(a.layout, b.layout);
  std::swap(a.offset, b.offset);
}

}  // namespace

nb::object Array::fresh(nb::handle array_class, const Layout& layout) {
  const auto make = layout.device->is_gpu ? Variable::for_gpu_array : Variable::for_host_array;
  return make_array(array_class, *make(layout.bytes()), layout, 0);
}

nb::object Array::view(nb::handle array_class, const Layout& layout, int64_t offset) const {
  ++variable->handles;
  return make_array(array_class, *variable, layout, offset);
}

Variable* variable_of(nb::handle object) {
  if (const Array* array = Array::from(object)) return array->variable;
  return nb::isinstance<Var>(object) ? nb::cast<Var&>(object).variable : nullptr;
}

void allocate_or_refuse(Variable& variable) try {
  variable.allocate();
} catch (const Fault& fault) {
  refuse(fault.error_class, fault.message);
}

nb::object numpy_view(Variable& variable, const Layout& layout, int64_t offset, bool writable) {
  nb::object base = checked(PyCapsule_New(&variable, nullptr, drop_view));
  scheduler.add_view(variable);
  nb::object view = checked(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(Py_NewRef(layout.dtype.ptr())),
      static_cast<int>(layout.shape.size()),
      reinterpret_cast<const npy_intp*>(layout.shape.begin()),
      reinterpret_cast<const npy_intp*>(layout.strides.begin()), variable.data() + offset,
      writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(view.ptr()), base.release().ptr())) {
    throw nb::python_error();
  }
  return view;
}

void bind_arrays(nb::module_& module) {
  nb::object type = checked(PyType_FromSpec(&spec));
  module.attr("Array") = type;
  Array::type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  module.attr("MAX_AXES") = kMaxAxes;

  nb::class_<Var>(module, "Var", nb::is_final(), nb::is_weak_referenceable(),
                  "Orders tasks on anything that is not an array, such as a file or a list.")
      .def(nb::init<>());

  nb::class_<Device>(module, "Device")
      .def("__init__", [](Device* self, bool is_gpu) { new (self) Device{is_gpu, {}}; })
      .def("_seed", [](Device& device, uint64_t key) { device.generator = {key, 0}; });

  module.def("allocate", allocate);
  module.def("adopt", adopt);
  module.def("alias", alias, nb::arg(), nb::arg() = nb::none());
  module.def("expose", expose);
  module.def("exchange", exchange);
}

}  // namespace plait
