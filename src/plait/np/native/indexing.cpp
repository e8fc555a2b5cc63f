// What `plait.np` adds to the indexer: scalars as results and in keys, and one array as the key.
//
// An integer scalar in a key is an integer. A key that gives a view must wait for it. An element or
// an assignment need not, so those go to the operators that take arrays of indices, unless all is
// ready and in range. A bad index then fails late whether or not it was ready.
#include "arrays/native/indexer.h"
#include "np/native/bindings.h"
#include "np/native/host_data.h"
#include "ops/dispatch/native/function.h"
#include "ops/dispatch/native/numbers.h"

namespace plait::np {
namespace {

using Items = std::span<PyObject* const>;

Items items_of(PyObject* const& key) {
  return PyTuple_Check(key) ? Items(PySequence_Fast_ITEMS(key), PyTuple_GET_SIZE(key))
                            : Items(&key, 1);
}

bool is_integer_scalar(PyObject* item) { return Py_TYPE(item) == lent.integer; }

bool is_integer(PyObject* item) {
  return (PyLong_Check(item) && !PyBool_Check(item)) || is_integer_scalar(item) ||
         (PyArray_IsScalar(item, Integer) && PyIndex_Check(item));
}

bool is_basic(PyObject* item) {
  return is_integer(item) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis;
}

// The position on an axis that a ready integer names, or -1.
int64_t ready_position(PyObject* item, int64_t size, const Modes& modes) {
  nb::handle context;
  Element index;
  if (!read_element(item, modes, context, index) || !is_integral(index.dtype)) return -1;
  if (index.integer < 0 && index.dtype != DType::uint64) index.integer += size;
  return 0 <= index.integer && index.integer < size ? index.integer : -1;
}

// The address of the one element that the key names, if a shortcut can use it.
char* find_element(const Array& array, Items items, Mode mode, const Modes& modes) {
  const Layout& layout = *array.layout;
  if (items.size() != layout.shape.size()) return nullptr;
  int64_t offset = 0;
  for (size_t axis = 0; axis < items.size(); ++axis) {
    if (PySlice_Check(items[axis])) return nullptr;
    const int64_t position = ready_position(items[axis], layout.shape[axis], modes);
    if (position < 0) return nullptr;
    offset += position * layout.strides[axis];
  }
  char* data = allows_shortcuts(modes) ? shortcut_data(array, modes, mode) : nullptr;
  return data ? data + offset : nullptr;
}

bool has_integer_scalars(Items items) {
  return std::ranges::any_of(items, is_integer_scalar) && std::ranges::all_of(items, is_basic);
}

bool names_one_element(Items items, size_t rank) {
  return static_cast<size_t>(std::ranges::count_if(items, is_integer)) == rank &&
         std::ranges::count(items, Py_None) == 0;
}

// Whether each integer scalar in a basic key is ready and in range.
bool are_ready(const Layout& layout, Items items, const Modes& modes) {
  const auto is_named = [](PyObject* item) { return item != Py_None && item != Py_Ellipsis; };
  const size_t named = std::ranges::count_if(items, is_named);
  if (named > layout.shape.size() || std::ranges::count(items, Py_Ellipsis) > 1) return false;
  size_t axis = 0;
  for (PyObject* item : items) {
    if (is_integer_scalar(item) && ready_position(item, layout.shape[axis], modes) < 0)
      return false;
    axis += item == Py_Ellipsis ? layout.shape.size() - named : is_named(item);
  }
  return true;
}

// The key with Python's integers for its scalars, which it waits for.
nb::object with_integers(Items items) {
  nb::object key = checked(PyTuple_New(std::ssize(items)));
  for (size_t i = 0; i < items.size(); ++i) {
    nb::object item =
        is_integer_scalar(items[i]) ? checked(PyNumber_Index(items[i])) : nb::borrow(items[i]);
    PyTuple_SET_ITEM(key.ptr(), i, item.release().ptr());
  }
  return key;
}

// `ndarray.__getitem__`.
class Getter final : public Callable {
 public:
  Getter(nb::object take_points, nb::object otherwise)
      : take_points_(std::move(take_points)), otherwise_(std::move(otherwise)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    const Array* array = raw.positional == 2 && !raw.keywords ? Array::from(raw.args[0]) : nullptr;
    if (!array) refuse("ArgumentTypeError", "np.index: it takes an array and a key");
    const Layout& layout = *array->layout;
    const Items items = items_of(raw.args[1]);
    if (const char* address = find_element(*array, items, Mode::read, modes)) {
      // Making the scalar may let another thread write.
      const DType dtype = dtype_from(layout.dtype);
      const auto copy = [dtype](void* to, const void* from) {
        if (is_complex(dtype)) return void(std::memcpy(to, from, itemsize_of(dtype)));
        with_type(dtype, [&]<class T>() { std::memcpy(to, from, sizeof(T)); });
      };
      uint64_t words[2];
      copy(words, address);
      nb::object result = new_scalar(dtype, layout.context);
      copy(data_of(result), words);
      ++callers.ran_inline;
      return result;
    }

    nb::object result = read(*array, raw, items, modes);
    const bool has_axes = Array::from(result)->layout->shape.size() > 0;
    if (!has_axes && std::ranges::count(items, Py_Ellipsis) == 0) {
      set_class(result, scalar_class(dtype_from(layout.dtype)));
    }
    return result;
  }

 private:
  nb::object read(const Array& array, const RawCall& raw, Items items, const Modes& modes) const {
    const size_t rank = array.layout->shape.size();
    PyObject *const self = raw.args[0], *const key = raw.args[1];
    if (has_integer_scalars(items) && !names_one_element(items, rank)) {
      return select(self, with_integers(items).ptr());
    }
    if (nb::object view = select(self, key); view.is_valid()) {
      const bool is_view = Array::from(view)->layout->shape.size() > 0 ||
                           (rank == 0 && std::ranges::count(items, Py_Ellipsis));
      return is_view ? view : copy_of(view.ptr());
    }
    const nb::object indices =
        rank > 0 ? as_indices(key, array.layout->context, modes) : nb::object();
    if (!indices.is_valid()) return vectorcall(otherwise_, raw.args, 2, nullptr);
    const nb::tuple listed = nb::make_tuple(indices);
    PyObject* const args[] = {self, listed.ptr(), first_axis_.ptr(), first_axis_.ptr(),
                              PyTuple_GET_ITEM(first_axis_.ptr(), 0)};
    return body_of(take_points_).call({args, std::size(args), nullptr}, modes);
  }

  // The key as an array of integers on `context`, or null.
  static nb::object as_indices(PyObject* key, nb::handle context, const Modes& modes) {
    nb::object indices = nb::borrow(key);
    if (PyList_CheckExact(key) || PyArray_CheckExact(key)) {
      if (PyArray_CheckExact(key) && !PyArray_ISSIGNED(reinterpret_cast<PyArrayObject*>(key))) {
        return {};
      }
      indices = from_host(key, {}, context, modes);
    }
    const Array* array = indices.is_valid() ? Array::from(indices) : nullptr;
    const bool is_usable = array && array->layout->context.is(context) &&
                           is_integral(dtype_from(array->layout->dtype));
    return is_usable ? indices : nb::object();
  }

  nb::object take_points_, otherwise_;
  nb::tuple first_axis_ = nb::make_tuple(0);
};

// `ndarray.__setitem__`.
class Setter final : public Callable {
 public:
  explicit Setter(nb::object indexer)
      : indexer_(std::move(indexer)), indexer_body_(body_of(indexer_)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    const Array* array = raw.positional == 3 && !raw.keywords ? Array::from(raw.args[0]) : nullptr;
    if (!array) return indexer_body_.call(raw, modes);
    const Layout& layout = *array->layout;
    const Items items = items_of(raw.args[1]);
    PyObject* value = raw.args[2];
    // A scatter to a broadcast view is refused.
    const bool repeats = std::ranges::count(layout.strides, 0);
    if (char* address = repeats ? nullptr : find_element(*array, items, Mode::update, modes)) {
      nb::handle context = layout.context;
      Element element;
      // `x[...] = x` is no write, so an element of the same storage is left to the indexer.
      const Array* source = Array::from(value);
      if (!(source && source->variable == array->variable) &&
          read_element(value, modes, context, element) && cast(element, dtype_from(layout.dtype))) {
        element.store(address);
        array->variable->count_write("np.assign");
        ++callers.ran_inline;
        return nb::none();
      }
    }

    nb::object key = nb::borrow(raw.args[1]), converted = nb::borrow(value);
    if (PyList_CheckExact(value) || PyTuple_CheckExact(value) || PyArray_CheckExact(value)) {
      nb::object made = from_host(value, dtype_from(layout.dtype), layout.context, modes);
      if (made.is_valid()) converted = std::move(made);
    }
    if (!repeats && has_integer_scalars(items) && are_ready(layout, items, modes) &&
        can_write_through_view(*array, Array::from(converted))) {
      key = with_integers(items);
    }
    PyObject* const args[] = {raw.args[0], key.ptr(), converted.ptr()};
    return indexer_body_.call({args, 3, nullptr}, modes);
  }

 private:
  // A scatter that is skipped fails the whole array, and a write to a view only its part. So the
  // view is for a write that cannot be skipped, and for the end of `x[i] += y`.
  static bool can_write_through_view(const Array& array, const Array* value) {
    if (value && value->variable == array.variable) return true;
    return ready_data(array, Mode::update) && (!value || ready_data(*value));
  }

  nb::object indexer_;
  const Callable& indexer_body_;
};

}  // namespace

void bind_indexing(nb::module_& module) {
  module.def("make_getter", [](nb::str name, nb::object take_points, nb::object otherwise) {
    return make_function(std::move(name),
                         std::make_unique<Getter>(std::move(take_points), std::move(otherwise)));
  });
  module.def("make_setter", [](nb::str name, nb::object indexer) {
    return make_function(std::move(name), std::make_unique<Setter>(std::move(indexer)));
  });
}

}  // namespace plait::np
