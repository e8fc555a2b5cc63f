#include "engine/native/array.h"

#include "engine/gpu/native/device.h"
#include "engine/native/numpy.h"
#include "engine/native/shared_storage.h"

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
    {"_offset", [](PyObject* self, void*) { return PyLong_FromLongLong(array_of(self).offset); },
     nullptr, nullptr, nullptr},
    {"_storage", [](PyObject* self, void*) { return PyLong_FromVoidPtr(array_of(self).variable); },
     nullptr, nullptr, nullptr},
    {"_is_whole",
     [](PyObject* self, void*) { return PyBool_FromLong(array_of(self).is_whole_storage()); },
     nullptr, nullptr, nullptr},
    {"_has_aliases",
     [](PyObject* self, void*) { return PyBool_FromLong(array_of(self).variable->handles > 1); },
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

// An array whose first element is at `address`, which `owner` keeps alive.
nb::object adopt(nb::handle array_class, nb::handle description, uintptr_t address,
                 nb::handle owner) {
  const LayoutRef layout = Layout::of(description);
  const int64_t bytes = layout->end - layout->lowest;
  char* start = reinterpret_cast<char*>(address + layout->lowest);
  gpu::Device* device = layout->device->open_gpu;
  Variable* variable = device ? Variable::for_gpu_array(bytes)
                              : Variable::for_foreign_array(start, bytes, Kept(owner.ptr()));
  if (device) variable->block = device->borrow(address + layout->lowest, Kept(owner.ptr()));
  return make_array(array_class, *variable, *layout, -layout->lowest);
}

// Lists the storage of a computed array as shared, and returns the address of its first element.
uintptr_t share(nb::handle object) {
  const Array* array = Array::from(object);
  if (!array) throw nb::type_error("expected an array");
  Variable& variable = *array->variable;
  const uintptr_t start = variable.is_on_gpu() ? variable.block.load()->address
                                               : reinterpret_cast<uintptr_t>(variable.data());
  add_shared({&variable, start});
  return start + array->offset;
}

// As `adopt`, but memory that lies in a shared storage gives a view of that. If it lies partly in
// one, or cannot be shared because there is no `owner`, this gives the list of those that it meets.
nb::object borrow(nb::handle array_class, nb::handle description, uintptr_t address,
                  nb::handle owner) {
  const LayoutRef layout = Layout::of(description);
  const nb::object byte = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(NPY_UINT8)));
  const uintptr_t start = address + layout->lowest, end = address + layout->end;
  nb::list met;
  const std::vector<SharedStorage> found = find_shared(start, end);
  for (const auto& [variable, first] : found) {
    Dims shape(1), strides(1);
    shape[0] = variable->bytes(), strides[0] = 1;
    const LayoutRef whole = Layout::get(shape, strides, byte, layout->context);
    met.append(make_array(array_class, *variable, *whole, 0));
  }
  if (owner.is_none()) return met;
  if (found.empty()) {
    nb::object array = adopt(array_class, description, address, owner);
    add_shared({Array::from(array)->variable, start});
    return array;
  }
  const auto& [variable, first] = found.front();
  const bool is_inside = first <= start && end <= first + variable->bytes() &&
                         variable->is_on_gpu() == layout->device->is_gpu;
  return is_inside ? Array::from(met[0])->view(array_class, *layout, address - first) : met;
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

nb::object keep_for_view(Variable& variable) {
  nb::object keeper = checked(PyCapsule_New(&variable, nullptr, drop_view));
  scheduler.add_view(variable);
  return keeper;
}

nb::object numpy_view(Variable& variable, const Layout& layout, int64_t offset, bool writable) {
  nb::object base = keep_for_view(variable);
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
  module.def("share", share);
  module.def("borrow", borrow, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("alias", alias, nb::arg(), nb::arg() = nb::none());
  module.def("expose", expose);
  module.def("exchange", exchange);
}

}  // namespace plait
