#include "np/native/host_data.h"

#include "engine/native/out_of_memory.h"
#include "np/native/bindings.h"
#include "ops/dispatch/native/function.h"

namespace plait::np {
namespace {

// Beyond these, Python's 15 µs are a small part of the time.
constexpr size_t kMostListed = 4096;
constexpr int64_t kMostBytes = 1 << 20;

bool is_list(PyObject* object) { return PyList_CheckExact(object) || PyTuple_CheckExact(object); }

nb::object from_numpy(PyArrayObject* source, std::optional<DType> wanted, nb::handle context) {
  const std::optional<DType> dtype = find_dtype(PyArray_DESCR(source));
  const int64_t bytes = PyArray_NBYTES(source);
  if (!dtype || dtype != wanted.value_or(*dtype) || bytes == 0 || bytes > kMostBytes ||
      PyArray_NDIM(source) > int{kMaxAxes}) {
    return {};
  }
  Dims shape;
  for (int axis = 0; axis < PyArray_NDIM(source); ++axis)
    shape.push_back(PyArray_DIM(source, axis));
  nb::object result = allocate(shape, *dtype, context);
  if (!result.is_valid()) return {};
  // Another thread may have run during the allocation, and resized the source.
  if (PyArray_IS_C_CONTIGUOUS(source) && PyArray_NBYTES(source) == bytes) {
    std::memcpy(data_of(result), PyArray_DATA(source), bytes);
    return result;
  }
  const Array& array = *Array::from(result);
  const nb::object view = numpy_view(*array.variable, *array.layout, 0, /*writable=*/true);
  if (PyArray_CopyInto(reinterpret_cast<PyArrayObject*>(view.ptr()), source) < 0) {
    throw nb::python_error();
  }
  return result;
}

// The elements of nested lists, in order. Reading them runs no Python code.
class Listed {
 public:
  Listed(const Modes& modes, nb::handle context) : context(context), modes_(modes) {}

  bool read(PyObject* source) {
    for (PyObject* first = source; is_list(first); first = PySequence_Fast_GET_ITEM(first, 0)) {
      if (PySequence_Fast_GET_SIZE(first) == 0 || shape.size() == kMaxAxes) return false;
      shape.push_back(PySequence_Fast_GET_SIZE(first));
    }
    return read(source, 0);
  }

  // Nothing if it depends on the order of promotion, as it can when signs or floats are mixed.
  std::optional<DType> common_dtype() const {
    DType dtype = elements[0].dtype;
    for (const Item& item : elements) dtype = promote(dtype, item.dtype);
    const auto is_same = [&](const Item& item) { return item.dtype == dtype; };
    return std::ranges::any_of(elements, is_same) ? std::optional(dtype) : std::nullopt;
  }

  struct Item {
    DType dtype;
    int64_t bits;
  };

  nb::handle context;
  Dims shape;
  SmallVector<Item, 32> elements;
  bool has_arrays = false;

 private:
  bool read(PyObject* item, size_t axis) {
    if (axis == shape.size()) {
      Element element;
      if (elements.size() == kMostListed || !read_element(item, modes_, context, element)) {
        return false;
      }
      has_arrays |= Array::from(item) != nullptr;
      elements.push_back({element.dtype, element.integer});
      return true;
    }
    if (!is_list(item) || PySequence_Fast_GET_SIZE(item) != shape[axis]) return false;
    for (int64_t i = 0; i < shape[axis]; ++i) {
      if (!read(PySequence_Fast_GET_ITEM(item, i), axis + 1)) return false;
    }
    return true;
  }

  const Modes& modes_;
};

nb::object from_lists(PyObject* source, std::optional<DType> dtype, nb::handle context,
                      const Modes& modes) {
  Listed listed(modes, context);
  if (!listed.read(source) || (listed.has_arrays && !allows_shortcuts(modes))) return {};
  context = listed.context ? listed.context : default_host_context(modes);
  if (!dtype) dtype = listed.common_dtype();
  if (!context || !dtype) return {};

  nb::object result = allocate(listed.shape, *dtype, context);
  if (!result.is_valid()) return {};
  char* next = data_of(result);
  const int64_t itemsize = Array::from(result)->layout->itemsize;
  for (const auto& [own_dtype, bits] : listed.elements) {
    Element element = Element::of_integer(own_dtype, bits);
    if (!cast(element, *dtype)) return {};
    element.store(next);
    next += itemsize;
  }
  return result;
}

// `np.array` or `np.asarray`, given a source and perhaps a dtype and a context. Any other call goes
// to Python.
class Creator final : public Callable {
 public:
  Creator(nb::object astype, nb::object stack, nb::object otherwise, bool copies)
      : astype_(std::move(astype)),
        stack_(std::move(stack)),
        otherwise_(std::move(otherwise)),
        copies_(copies) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    nb::object result =
        raw.positional == 1 || raw.positional == 2 ? create(raw, modes) : nb::object();
    if (result.is_valid()) return result;
    return vectorcall(otherwise_, raw.args, raw.positional, raw.keywords);
  }

 private:
  nb::object create(const RawCall& raw, const Modes& modes) const {
    std::optional<DType> dtype;
    nb::handle context;
    for (size_t i = 1; i < raw.size(); ++i) {
      PyObject* name = i < raw.positional ? PLAIT_NAME(dtype).ptr()
                                          : PyTuple_GET_ITEM(raw.keywords, i - raw.positional);
      if (PLAIT_NAME(device).is(name)) {
        if (raw.args[i] == Py_None) continue;
        if (!nb::isinstance<Device>(raw.args[i])) return {};
        context = raw.args[i];
      } else if (!PLAIT_NAME(dtype).is(name) || dtype || !(dtype = read_dtype(raw.args[i]))) {
        return {};
      }
    }
    PyObject* source = raw.args[0];
    if (Array::from(source)) return from_array(source, dtype, context, modes);
    nb::object result = from_host(source, dtype, context, modes);
    if (result.is_valid() || dtype || !are_arrays_on(source, context)) return result;
    return body_of(stack_).call({&source, 1, nullptr}, modes);
  }

  nb::object from_array(PyObject* source, std::optional<DType> dtype, nb::handle context,
                        const Modes& modes) const {
    const Array& array = *Array::from(source);
    if (!is_ours(source) || (context && !context.is(array.layout->context))) return {};
    // Python gives the copy of a scalar its place in autograd's graph.
    if (is_scalar(source) && array.may_have_gradient()) return {};
    const nb::handle wanted = dtype ? numpy_dtype(*dtype) : nb::handle(array.layout->dtype);
    if (!copies_ && !is_scalar(source) && wanted.is(array.layout->dtype)) return nb::borrow(source);
    PyObject* const args[] = {source, wanted.ptr()};
    return body_of(astype_).call({args, 2, nullptr}, modes);
  }

  // Whether it is a list of arrays on one context, which is `context` unless that is null.
  static bool are_arrays_on(PyObject* source, nb::handle context) {
    if (!is_list(source) || PySequence_Fast_GET_SIZE(source) == 0) return false;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(source); ++i) {
      PyObject* item = PySequence_Fast_GET_ITEM(source, i);
      if (!is_ours(item)) return false;
      if (!context) context = Array::from(item)->layout->context;
      if (!context.is(Array::from(item)->layout->context)) return false;
    }
    return true;
  }

  static std::optional<DType> read_dtype(PyObject* given) {
    if (!PyType_Check(given) && !PyArray_DescrCheck(given) && !PyUnicode_CheckExact(given)) {
      return {};
    }
    PyArray_Descr* descriptor;
    if (!PyArray_DescrConverter(given, &descriptor)) {
      PyErr_Clear();
      return {};
    }
    const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(descriptor));
    return find_dtype(descriptor);
  }

  nb::object astype_, stack_, otherwise_;
  bool copies_;
};

}  // namespace

nb::object fresh_array(const Dims& shape, DType dtype, nb::handle context) {
  const nb::handle descriptor = numpy_dtype(dtype);
  Dims strides(shape.size());
  int64_t stride = PyDataType_ELSIZE(reinterpret_cast<PyArray_Descr*>(descriptor.ptr()));
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  const LayoutRef layout = Layout::get(shape, strides, descriptor, context);
  wait_for_memory(Variable::pool_bytes_for(layout->bytes()));
  return Array::fresh(reinterpret_cast<PyObject*>(lent.ndarray), *layout);
}

nb::object allocate(const Dims& shape, DType dtype, nb::handle context) {
  nb::object array = fresh_array(shape, dtype, context);
  return Array::from(array)->variable->try_allocate() ? array : nb::object();
}

nb::object from_host(PyObject* source, std::optional<DType> dtype, nb::handle context,
                     const Modes& modes) {
  if (context && nb::cast<const Device&>(context).is_gpu) return {};
  if (!PyArray_CheckExact(source)) return from_lists(source, dtype, context, modes);
  if (!context) context = default_host_context(modes);
  return context ? from_numpy(reinterpret_cast<PyArrayObject*>(source), dtype, context)
                 : nb::object();
}

nb::object small_zeros(PyObject* shape, const Modes& modes) {
  constexpr int64_t kMostElements = 4096;
  const bool is_tuple = PyTuple_CheckExact(shape);
  const size_t rank = is_tuple ? PyTuple_GET_SIZE(shape) : 1;
  if (!allows_shortcuts(modes) || rank == 0 || rank > kMaxAxes) return {};
  Dims sizes;
  int64_t count = 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    PyObject* const item = is_tuple ? PyTuple_GET_ITEM(shape, axis) : shape;
    int overflow;
    const int64_t size =
        PyLong_CheckExact(item) ? PyLong_AsLongLongAndOverflow(item, &overflow) : 0;
    if (size < 1 || size > kMostElements || (count *= size) > kMostElements) return {};
    sizes.push_back(size);
  }
  const nb::handle context = default_host_context(modes);
  nb::object result = context ? allocate(sizes, DType::float64, context) : nb::object();
  if (!result.is_valid()) return {};
  std::memset(data_of(result), 0, count * sizeof(double));
  ++callers.ran_inline;
  return result;
}

void bind_host_data(nb::module_& module) {
  module.def("make_creator", [](nb::str name, nb::object astype, nb::object stack,
                                nb::object otherwise, bool copies) {
    return make_function(std::move(name),
                         std::make_unique<Creator>(std::move(astype), std::move(stack),
                                                   std::move(otherwise), copies));
  });
}

}  // namespace plait::np
