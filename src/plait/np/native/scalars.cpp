#include "np/native/scalars.h"

#include <string_view>

#include "engine/native/out_of_memory.h"
#include "np/native/bindings.h"

namespace plait::np {
namespace {

// Dropped scalars of one dtype, each still with its storage. Allocating and freeing those two took
// more than half of the time of `a[i] * a[j]`.
struct Spares {
  static constexpr size_t kMost = 32;

  const Layout* layout = nullptr;  // that of the last new scalar, and owned
  std::array<Array*, kMost> arrays;
  size_t count = 0;
};
std::array<Spares, kDTypes> spares_by_dtype;

Spares& spares_of(DType dtype) { return spares_by_dtype[static_cast<size_t>(dtype)]; }

// Whether nothing else knows the storage, and it is as a new one would be.
bool is_as_new(const Array& array) {
  const Variable& variable = *array.variable;
  return !array.origin && !array.base && variable.handles == 1 && variable.views == 0 &&
         variable.is_free_for(Mode::update) && variable.data() && array.is_whole_storage() &&
         !variable.owner.get() && variable.version == 0 && variable.trace_id == 0;
}

void replace(const Layout*& slot, const Layout& layout) {
  layout.inc_ref();
  if (const Layout* old = std::exchange(slot, &layout)) old->dec_ref();
}

void lend_to_numpy(nb::handle ndarray, nb::tuple scalar_classes, nb::tuple dtypes, nb::handle host,
                   nb::handle copy, nb::handle is_variable) {
  const auto keep = [](nb::handle type) {
    return reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
  };
  lent = {keep(ndarray),           keep(scalar_classes[0]), keep(scalar_classes[1]),
          keep(scalar_classes[2]), keep(scalar_classes[3]), keep(scalar_classes[4]),
          host.inc_ref(),          copy.inc_ref(),          is_variable.inc_ref()};
  for (PyTypeObject* type : {lent.boolean, lent.integer, lent.real, lent.weak_real, lent.complex}) {
    if (type->tp_basicsize != lent.ndarray->tp_basicsize || type->tp_dictoffset) {
      throw nb::type_error("a scalar class must add no attributes to ndarray");
    }
    type->tp_dealloc = destroy_scalar;
  }
  const auto index = [](nb::handle dtype) { return static_cast<size_t>(dtype_from(dtype)); };
  const auto descriptor = [](nb::handle dtype) {
    return reinterpret_cast<PyArray_Descr*>(dtype.ptr());
  };
  for (nb::handle a : dtypes) {
    lent.dtypes[index(a)] = a.inc_ref();
    for (nb::handle b : dtypes) {
      PyArray_Descr* common = PyArray_PromoteTypes(descriptor(a), descriptor(b));
      lent.promoted[index(a)][index(b)] = dtype_from(checked(reinterpret_cast<PyObject*>(common)));
    }
  }
}

// Plait's own code must tell its scalars from numbers. So must the encoder of `json`, which would
// pass a supposed float to `float.__repr__` and never to the user's `default`, and so must JAX,
// which would not convert one with `__array__`.
bool caller_needs_real_class() {
  PyObject* globals = PyEval_GetGlobals();
  PyObject* name = globals ? PyDict_GetItem(globals, PLAIT_NAME(__name__).ptr()) : nullptr;
  if (!name || !PyUnicode_Check(name) || !PyUnicode_IS_ASCII(name)) return false;
  const std::string_view module = static_cast<const char*>(PyUnicode_DATA(name));
  return module.starts_with("plait.") || module.starts_with("jax.") || module == "json.encoder";
}

// A scalar's `__class__`.
nb::handle apparent_class(nb::handle scalar) {
  if (!is_scalar(scalar.ptr()) || caller_needs_real_class()) return scalar.type();
  if (is_weak_scalar(scalar.ptr())) return &PyFloat_Type;
  return reinterpret_cast<PyArray_Descr*>(Array::from(scalar)->layout->dtype.ptr())->typeobj;
}

}  // namespace

std::optional<DType> find_dtype(PyArray_Descr* descriptor) {
  for (size_t i = 0; i < kDTypes; ++i) {
    if (lent.dtypes[i].ptr() == reinterpret_cast<PyObject*>(descriptor)) return DType(i);
  }
  return {};
}

void destroy_scalar(PyObject* self) {
  PyObject_GC_UnTrack(self);
  char* weak_references = reinterpret_cast<char*>(self) + Py_TYPE(self)->tp_weaklistoffset;
  if (*reinterpret_cast<PyObject**>(weak_references)) PyObject_ClearWeakRefs(self);
  auto* array = reinterpret_cast<Array*>(self);
  Spares& spares = spares_of(dtype_in(*array->layout));
  if (spares.count == Spares::kMost || !is_as_new(*array)) return Array::type->tp_dealloc(self);
  spares.arrays[spares.count++] = array;
  Py_DECREF(Py_TYPE(self));
}

nb::object new_scalar(DType dtype, nb::handle context, bool is_weak) {
  Spares& spares = spares_of(dtype);
  if (!spares.layout || !spares.layout->context.is(context)) [[unlikely]] {
    replace(spares.layout, *Layout::get({}, {}, numpy_dtype(dtype), context));
  }
  PyTypeObject* type = is_weak ? lent.weak_real : scalar_class(dtype);
  if (spares.count == 0) {
    const LayoutRef layout = spares.layout;
    wait_for_memory(0);
    return Array::fresh(reinterpret_cast<PyObject*>(type), *layout);
  }
  Array* array = spares.arrays[--spares.count];
  if (array->layout != spares.layout) replace(array->layout, *spares.layout);
  array->recorded_writes = 0;
  array->is_detached = false;
  // It refers to no object, so the collector need not track it unless it is given an origin.
  return nb::steal(PyObject_Init(&array->ob_base, type));
}

void set_class(nb::handle array, PyTypeObject* array_class) {
  PyTypeObject* old = Py_TYPE(array.ptr());
  Py_INCREF(array_class);
  Py_SET_TYPE(array.ptr(), array_class);
  Py_DECREF(old);
}

nb::object with_integers(PyObject* value) {
  const auto read = [](PyObject* item) {
    return is_integer_scalar(item) ? checked(PyNumber_Index(item)) : nb::borrow(item);
  };
  if (!PyTuple_Check(value)) return read(value);
  nb::object result = checked(PyTuple_New(PyTuple_GET_SIZE(value)));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); ++i) {
    PyTuple_SET_ITEM(result.ptr(), i, read(PyTuple_GET_ITEM(value, i)).release().ptr());
  }
  return result;
}

nb::handle default_host_context(const Modes& modes) {
  if (!modes.context) return lent.host;
  return nb::cast<const Device&>(nb::handle(modes.context)).is_gpu ? nullptr : modes.context;
}

bool read_numpy_scalar(PyObject* object, Element& element) {
  for (size_t i = 0; !is_complex(DType(i)); ++i) {
    if (Py_TYPE(object) != reinterpret_cast<PyArray_Descr*>(lent.dtypes[i].ptr())->typeobj)
      continue;
    uint64_t word;
    PyArray_ScalarAsCtype(object, &word);
    element = Element::load(DType(i), reinterpret_cast<char*>(&word));
    return !is_real(element.dtype) || element.real == element.real;
  }
  return false;
}

bool convert_element(Element& element, DType dtype) {
  if (is_complex(dtype)) return false;
  const bool is_huge = element.dtype == DType::uint64 && element.integer < 0;
  if (is_real(dtype)) {
    if (!is_real(element.dtype)) {
      constexpr int64_t kExact = int64_t{1} << 53;
      const bool is_exact = -kExact <= element.integer && element.integer <= kExact;
      if (is_huge || !(is_exact || dtype == DType::float64)) return false;
      element.real = static_cast<double>(element.integer);
    }
    if (element.real != element.real) return false;
    if (dtype == DType::float32) element.real = convert<float>(element.real);
    if (dtype == DType::float16) element.real = convert<Half>(element.real);
  } else {
    if (is_real(element.dtype) || is_huge) return false;
    const int64_t value = element.integer;
    const bool fits = with_type(dtype, [&]<class T>() {
      return static_cast<int64_t>(Value<T>(convert<T>(value))) == value;
    });
    if (!fits || (dtype == DType::uint64 && value < 0)) return false;
  }
  element.dtype = dtype;
  return true;
}

void bind_scalars(nb::module_& module) {
  module.def("lend_to_numpy", lend_to_numpy);
  module.def("apparent_class", apparent_class);
}

}  // namespace plait::np
