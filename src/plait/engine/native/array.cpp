#include "engine/native/array.h"

#include "engine/gpu/native/device.h"
#include "engine/native/callbacks.h"
#include "engine/native/numpy.h"
#include "engine/native/out_of_memory.h"
#include "engine/native/shared_storage.h"

namespace plait {
namespace {

Array& array_of(PyObject* self) { return *reinterpret_cast<Array*>(self); }
const Layout& layout_of(PyObject* self) { return *array_of(self).layout; }

// Takes over one handle to `variable`.
nb::object make_array(nb::handle array_class, Variable& variable, const Layout& layout,
                      int64_t offset) {
  auto* type = reinterpret_cast<PyTypeObject*>(array_class.ptr());
  layout.inc_ref();  // first, since a collection may let another thread set the source's shape
  auto* array = reinterpret_cast<Array*>(type->tp_alloc(type, 0));
  if (!array) {
    layout.dec_ref();
    --variable.handles;
    scheduler.release(variable);
    throw nb::python_error();
  }
  array->variable = &variable;
  array->layout = &layout;
  array->offset = offset;
  return nb::steal(&array->ob_base);
}

// An array on the same storage, of which autograd knows nothing.
nb::object detached_view(const Array& array, nb::handle array_class, const Layout& layout,
                         int64_t offset) {
  ++array.variable->handles;
  nb::object view = make_array(array_class, *array.variable, layout, offset);
  array_of(view.ptr()).is_detached = true;
  return view;
}

const Array& checked_array(nb::handle object) {
  const Array* array = Array::from(object);
  if (!array) throw nb::type_error("expected an array");
  return *array;
}

// The collector reaches these through the array classes, which are Python's.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(array_of(self).origin);
  Py_VISIT(array_of(self).base);
  return 0;
}

int clear(PyObject* self) {
  Py_CLEAR(array_of(self).origin);
  Py_CLEAR(array_of(self).base);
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

int set_origin(PyObject* self, PyObject* origin, void*) {
  Array& array = array_of(self);
  array.recorded_writes = array.base_or_self().recorded_writes;
  if (!PyObject_GC_IsTracked(self)) PyObject_GC_Track(self);  // a scalar may not be yet
  Py_XSETREF(array.origin, origin == Py_None ? nullptr : Py_XNewRef(origin));
  return 0;
}

PyObject* get_origin(PyObject* self, void*) {
  const Array& array = array_of(self);
  if (array.recorded_writes == array.base_or_self().recorded_writes) {
    return Py_NewRef(array.origin ? array.origin : Py_None);
  }
  return entry_point([&] {
    nb::object origin = call(python.origin_from_base, nb::handle(self));
    set_origin(self, origin.ptr(), nullptr);
    return origin;
  });
}

// Setting it also makes a view forget its base.
int set_detached(PyObject* self, PyObject* value, void*) {
  array_of(self).is_detached = value == Py_True;
  Py_CLEAR(array_of(self).base);
  return 0;
}

// The array's class decides what that means.
int set_shape(PyObject* self, PyObject* shape, void*) {
  return nb::steal(PyObject_CallMethod(self, "_set_shape", "(O)", shape ? shape : Py_None)) ? 0
                                                                                            : -1;
}

PyObject* mark_views_stale(PyObject* self, PyObject*) {
  ++array_of(self).recorded_writes;
  return Py_NewRef(Py_None);
}

PyMethodDef methods[] = {{"_mark_views_stale", mark_views_stale, METH_NOARGS, nullptr}, {}};

PyGetSetDef properties[] = {
    {"shape", [](PyObject* self, void*) { return Py_NewRef(layout_of(self).shape_tuple.ptr()); },
     set_shape, "The size of each axis.", nullptr},
    {"ndim", [](PyObject* self, void*) { return PyLong_FromSize_t(layout_of(self).shape.size()); },
     nullptr, "The number of axes.", nullptr},
    {"size", [](PyObject* self, void*) { return PyLong_FromLongLong(layout_of(self).size); },
     nullptr, "The number of elements.", nullptr},
    {"context", [](PyObject* self, void*) { return Py_NewRef(layout_of(self).context.ptr()); },
     nullptr, "The device that holds the array.", nullptr},
    {"_strides",
     [](PyObject* self, void*) {
       return tuple_from(LayoutRef(&layout_of(self))->strides).release().ptr();
     },
     nullptr, nullptr, nullptr},
    {"_dtype", [](PyObject* self, void*) { return Py_NewRef(layout_of(self).dtype.ptr()); },
     nullptr, nullptr, nullptr},
    {"_offset", [](PyObject* self, void*) { return PyLong_FromLongLong(array_of(self).offset); },
     nullptr, nullptr, nullptr},
    {"_storage", [](PyObject* self, void*) { return PyLong_FromVoidPtr(array_of(self).variable); },
     nullptr, nullptr, nullptr},
    {"_array_count",
     [](PyObject* self, void*) { return PyLong_FromLong(array_of(self).variable->handles); },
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
    {"_last_writer_thread",
     [](PyObject* self, void*) {
       return PyLong_FromUnsignedLong(uintptr_t(array_of(self).variable->last_writer_thread));
     },
     nullptr, nullptr, nullptr},
    {"_base",
     [](PyObject* self, void*) {
       return Py_NewRef(array_of(self).base ? &array_of(self).base->ob_base : Py_None);
     },
     nullptr, nullptr, nullptr},
    {"_is_detached",
     [](PyObject* self, void*) { return PyBool_FromLong(array_of(self).is_detached); },
     set_detached, nullptr, nullptr},
    {"_origin", get_origin, set_origin, nullptr, nullptr},
    {},
};

PyType_Slot slots[] = {
    {Py_tp_dealloc, reinterpret_cast<void*>(dealloc)},
    {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
    {Py_tp_clear, reinterpret_cast<void*>(clear)},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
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
  const LayoutRef layout = Layout::of(description);
  wait_for_memory(Variable::pool_bytes_for(layout->bytes()));
  nb::object array = Array::fresh(array_class, *layout);
  allocate_or_refuse(*Array::from(array)->variable);
  return array;
}

// An array whose first element is at `address`, which `owner` keeps alive.
nb::object adopt(nb::handle array_class, nb::handle description, uintptr_t address,
                 nb::handle owner) {
  const LayoutRef layout = Layout::of(description);
  const int64_t bytes = layout->span.size();
  char* start = reinterpret_cast<char*>(address + layout->span.begin);
  gpu::Device* device = layout->device->open_gpu;
  Variable* variable = device ? Variable::for_gpu_array(bytes)
                              : Variable::for_foreign_array(start, bytes, Kept(owner.ptr()));
  if (device) variable->block = device->borrow(address + layout->span.begin, Kept(owner.ptr()));
  return make_array(array_class, *variable, *layout, -layout->span.begin);
}

// Lists the storage of a computed array as shared, and returns the address of its first element.
uintptr_t share(nb::handle object) {
  const Array& array = checked_array(object);
  Variable& variable = *array.variable;
  const uintptr_t start = variable.is_on_gpu() ? variable.block.load()->address
                                               : reinterpret_cast<uintptr_t>(variable.data());
  add_shared({&variable, start});
  return start + array.offset;
}

// As `adopt`, but memory that lies in a shared storage gives a view of that. If it lies partly in
// one, or cannot be shared because there is no `owner`, this gives the list of those that it meets.
nb::object borrow(nb::handle array_class, nb::handle description, uintptr_t address,
                  nb::handle owner) {
  const LayoutRef layout = Layout::of(description);
  const nb::object byte = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromType(NPY_UINT8)));
  const uintptr_t start = address + layout->span.begin, end = address + layout->span.end;
  nb::list met;
  const std::vector<SharedStorage> found = find_shared(start, end);
  for (const auto& [variable, first] : found) {
    Dims shape(1), strides(1);
    shape[0] = variable->bytes(), strides[0] = 1;
    const LayoutRef whole = Layout::get(shape, strides, byte, layout->context);
    nb::object storage = make_array(array_class, *variable, *whole, 0);
    Array::from(storage)->is_detached = true;
    met.append(storage);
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
  return is_inside ? detached_view(*Array::from(met[0]), array_class, *layout, address - first)
                   : met;
}

nb::object alias(nb::handle object, nb::handle array_class) {
  const Array& array = checked_array(object);
  return detached_view(array, array_class.is_none() ? object.type() : array_class, *array.layout,
                       array.offset);
}

// A view of the whole array, with the same place in autograd's graph.
nb::object view_as(nb::handle object, nb::handle array_class) {
  const Array& array = checked_array(object);
  nb::object view = array.view(array_class, *array.layout, array.offset);
  array_of(view.ptr()).origin = Py_XNewRef(array.origin);
  array_of(view.ptr()).recorded_writes = array.recorded_writes;
  return view;
}

// `strides` and `offset` are in bytes. The view starts stale, so it gets its origin from its base.
nb::object strided_view(nb::handle object, nb::handle shape, nb::handle strides, int64_t offset) {
  const Array& array = checked_array(object);
  const LayoutRef layout =
      Layout::get(dims_from(shape), dims_from(strides), array.layout->dtype, array.layout->context);
  const int64_t start = array.offset + (layout->size > 0 ? offset : 0);
  if (layout->size > 0 &&
      (start + layout->span.begin < 0 || start + layout->span.end > array.variable->bytes())) {
    throw nb::value_error("the view reaches outside the storage");
  }
  nb::object view = array.view(object.type(), *layout, start);
  --array_of(view.ptr()).recorded_writes;
  return view;
}

nb::object expose(nb::handle object) {
  const Array* array = Array::from(object);
  if (!array || !array->variable->data() || !array->variable->is_free_for(Mode::update)) {
    throw nb::value_error("only a computed host array that no task uses can be exposed");
  }
  return numpy_view(*array->variable, *array->layout, array->offset, /*writable=*/true);
}

// Gives `one` the elements of `other`, which nothing else refers to. It is for `resize`, for
// setting `shape`, and for pickle, which makes an object before it reads the contents.
void exchange(nb::handle one, nb::handle other) {
  if (!Array::from(one) || !Array::from(other)) throw nb::type_error("expected two arrays");
  auto &a = *reinterpret_cast<Array*>(one.ptr()), &b = *reinterpret_cast<Array*>(other.ptr());
  if (a.uses > 0) {
    refuse("ArgumentError",
           "the array's shape cannot be changed while a call is using it, as one on another thread "
           "may be. Use reshape or np.resize");
  }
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
  nb::object result = make_array(array_class, *variable, layout, offset);
  Array& view = array_of(result.ptr());
  view.base = const_cast<Array*>(&base_or_self());
  Py_INCREF(view.base);
  view.recorded_writes = view.base->recorded_writes;
  return result;
}

Variable* variable_of(nb::handle object) {
  if (const Array* array = Array::from(object)) return array->variable;
  return nb::isinstance<Var>(object) ? nb::cast<Var&>(object).variable : nullptr;
}

void allocate_or_refuse(Variable& variable) {
  if (variable.try_allocate()) return;
  const bool may_fit_later = !exceeds_machine(variable.bytes());
  if (may_fit_later && wait_for_earlier_tasks() && variable.try_allocate()) return;
  const Fault fault = out_of_memory(variable.bytes());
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
  module.def("view_as", view_as);
  module.def("strided_view", strided_view);
  module.def("expose", expose);
  module.def("exchange", exchange);
}

}  // namespace plait
