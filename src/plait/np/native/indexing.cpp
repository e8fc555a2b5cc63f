// What `plait.np` adds to the indexer: scalars as results and in keys, and the usual keys with
// arrays in them. Python takes the other keys, and reports what is wrong with a bad one.
//
// An integer scalar in a key is an integer. A key that gives a view must wait for it. An element or
// an assignment need not, so those go to the operators that take arrays of indices, unless all is
// ready and in range. A bad index then fails late whether or not it was ready.
#include "arrays/native/indexer.h"
#include "np/native/bindings.h"
#include "np/native/host_data.h"
#include "np/native/masks.h"
#include "ops/dispatch/native/function.h"
#include "ops/dispatch/native/numbers.h"

namespace plait::np {
namespace {

using Items = std::span<PyObject* const>;

Items items_of(PyObject* const& key) {
  return PyTuple_Check(key) ? Items(PySequence_Fast_ITEMS(key), PyTuple_GET_SIZE(key))
                            : Items(&key, 1);
}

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

bool is_advanced(PyObject* item) { return !is_basic(item) || is_integer_scalar(item); }

// How many axes are left for an ellipsis if each other part takes one. Nothing for a bad key.
std::optional<size_t> count_unnamed_axes(const Layout& layout, Items items) {
  const auto ellipses = std::ranges::count(items, Py_Ellipsis);
  const size_t named = items.size() - ellipses - std::ranges::count(items, Py_None);
  if (named > layout.shape.size() || ellipses > 1) return {};
  return layout.shape.size() - named;
}

// Whether each integer scalar in a basic key is ready and in range.
bool are_ready(const Layout& layout, Items items, const Modes& modes) {
  const std::optional<size_t> unnamed = count_unnamed_axes(layout, items);
  if (!unnamed) return false;
  size_t axis = 0;
  for (PyObject* item : items) {
    if (is_integer_scalar(item) && ready_position(item, layout.shape[axis], modes) < 0)
      return false;
    axis += item == Py_Ellipsis ? *unnamed : item != Py_None;
  }
  return true;
}

// An array, a list or a NumPy array as an array of integers or bools on `context`, or null.
nb::object as_key_array(PyObject* item, nb::handle context, const Modes& modes) {
  nb::object result = nb::borrow(item);
  if (PyList_CheckExact(item) || PyArray_CheckExact(item)) {
    if (PyArray_CheckExact(item) && PyArray_ISUNSIGNED(reinterpret_cast<PyArrayObject*>(item))) {
      return {};
    }
    result = from_host(item, {}, context, modes);
  }
  const Array* array = result.is_valid() ? Array::from(result) : nullptr;
  const bool is_usable = array && array->layout->context.is(context) &&
                         (is_integral(dtype_in(*array->layout)) || is_mask(array));
  return is_usable ? result : nb::object();
}

// For a key of basic parts, arrays of integers, and masks of one axis, which it waits for.
std::optional<Points> find_points(PyObject* self, Items items, const Modes& modes) {
  const Layout* layout = Array::from(self)->layout;
  const std::optional<size_t> unnamed = count_unnamed_axes(*layout, items);
  if (!unnamed || std::ranges::none_of(items, is_advanced)) return {};
  nb::list parts;
  size_t axis = 0;
  for (PyObject* item : items) {
    nb::object part =
        is_advanced(item) ? as_key_array(item, layout->context, modes) : nb::borrow(item);
    if (const Array* mask = part.is_valid() ? Array::from(part) : nullptr; is_mask(mask)) {
      const Dims& shape = mask->layout->shape;
      if (shape.size() > 1 || shape[0] != layout->shape[axis]) return {};
      part = true_positions(*mask, modes);
    }
    if (!part.is_valid()) return {};
    parts.append(part);
    axis += item == Py_Ellipsis ? *unnamed : item != Py_None;
  }
  return std::optional<Points>(std::in_place, self,
                               Items(PySequence_Fast_ITEMS(parts.ptr()), parts.size()));
}

// `ndarray.__getitem__`.
class Getter final : public Callable {
 public:
  Getter(nb::object take_points, nb::object otherwise)
      : take_points_(std::move(take_points)), otherwise_(std::move(otherwise)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    const Array* array = raw.positional == 2 && !raw.keywords ? Array::from(raw.args[0]) : nullptr;
    if (!array) refuse("ArgumentTypeError", "np.index: it takes an array and a key");
    const ArraysInUse in_use(*array);
    const Layout& layout = *array->layout;
    const Items items = items_of(raw.args[1]);
    if (const char* address = find_element(*array, items, Mode::read, modes)) {
      // Making the scalar may let another thread write.
      const DType dtype = dtype_in(layout);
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
      set_class(result, scalar_class(dtype_in(*array->layout)));
    }
    return result;
  }

 private:
  nb::object read(const Array& array, const RawCall& raw, Items items, const Modes& modes) const {
    const size_t rank = array.layout->shape.size();
    PyObject *const self = raw.args[0], *const key = raw.args[1];
    if (has_integer_scalars(items) && !names_one_element(items, rank)) {
      return select(self, with_integers(key).ptr());
    }
    if (nb::object view = select(self, key); view.is_valid()) {
      const bool is_view = Array::from(view)->layout->shape.size() > 0 ||
                           (rank == 0 && std::ranges::count(items, Py_Ellipsis));
      return is_view ? view : copy_of(view.ptr());
    }
    if (const Array* mask = Array::from(key); is_mask(mask)) {
      if (nb::object result = read_masked(array, *mask, modes); result.is_valid()) return result;
    }
    const std::optional<Points> points = find_points(self, items, modes);
    if (!points) return vectorcall(otherwise_, raw.args, 2, nullptr);
    PyObject* const args[] = {points->view.ptr(), points->indices.ptr(), points->axes.ptr(),
                              points->labels.ptr(), points->position.ptr()};
    return body_of(take_points_).call({args, std::size(args), nullptr}, modes);
  }

  nb::object take_points_, otherwise_;
};

// `ndarray.__setitem__`.
class Setter final : public Callable {
 public:
  Setter(nb::object put_points, nb::object indexer)
      : put_points_(std::move(put_points)),
        indexer_(std::move(indexer)),
        indexer_body_(body_of(indexer_)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    const Array* array = raw.positional == 3 && !raw.keywords ? Array::from(raw.args[0]) : nullptr;
    if (!array) return indexer_body_.call(raw, modes);
    const ArraysInUse in_use(*array);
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
          read_element(value, modes, context, element) && cast(element, dtype_in(layout))) {
        element.store(address);
        array->variable->count_write("np.assign");
        ++callers.ran_inline;
        return nb::none();
      }
    }

    nb::object key = nb::borrow(raw.args[1]), converted = nb::borrow(value);
    if (PyList_CheckExact(value) || PyTuple_CheckExact(value) || PyArray_CheckExact(value)) {
      nb::object made = from_host(value, dtype_in(layout), layout.context, modes);
      if (made.is_valid()) converted = std::move(made);
    }
    if (!repeats && has_integer_scalars(items) && are_ready(*array->layout, items, modes) &&
        can_write_through_view(*array, Array::from(converted))) {
      key = with_integers(raw.args[1]);
    } else if (put(*array, raw, converted.ptr(), modes)) {
      return nb::none();
    }
    PyObject* const args[] = {raw.args[0], key.ptr(), converted.ptr()};
    return indexer_body_.call({args, 3, nullptr}, modes);
  }

 private:
  // For a key with arrays in it. Returns false to decline.
  bool put(const Array& array, const RawCall& raw, PyObject* value, const Modes& modes) const {
    const Layout& layout = *array.layout;
    PyObject* const key = raw.args[1];
    const Items items = items_of(key);
    if (std::ranges::none_of(items, is_advanced)) return false;
    // A mask by itself is not always waited for, which Python decides.
    if (const Array* mask = Array::from(key); is_mask(mask)) {
      return write_masked(array, *mask, value, modes);
    }
    if (PyArray_Check(key) && PyArray_ISBOOL(reinterpret_cast<PyArrayObject*>(key))) return false;
    // The gradient of `put_points` needs the arrays of `nd`.
    if (modes.recording || layout.device->is_gpu) return false;

    nb::object source = nb::borrow(value);
    nb::handle context = layout.context;
    if (const Array* given = Array::from(value)) {
      const bool keeps_imaginary =
          !is_complex(dtype_in(*given->layout)) || is_complex(dtype_in(layout));
      if (!keeps_imaginary || !context.is(given->layout->context)) return false;
    } else {
      Element element;
      if (!read_element(value, modes, context, element) || !cast(element, dtype_in(layout))) {
        return false;
      }
      source = scalar_from(element, context);
    }
    const std::optional<Points> points = find_points(raw.args[0], items, modes);
    if (!points) return false;
    PyObject* const args[] = {points->view.ptr(), source.ptr(),         points->indices.ptr(),
                              points->axes.ptr(), points->labels.ptr(), points->position.ptr()};
    body_of(put_points_).call({args, std::size(args), nullptr}, modes);
    return true;
  }

  // A scatter that is skipped fails the whole array, and a write to a view only its part. So the
  // view is for a write that cannot be skipped, and for the end of `x[i] += y`.
  static bool can_write_through_view(const Array& array, const Array* value) {
    if (value && value->variable == array.variable) return true;
    return ready_data(array, Mode::update) && (!value || ready_data(*value));
  }

  nb::object put_points_, indexer_;
  const Callable& indexer_body_;
};

}  // namespace

void bind_indexing(nb::module_& module) {
  module.def("make_getter", [](nb::str name, nb::object take_points, nb::object otherwise) {
    return make_function(std::move(name),
                         std::make_unique<Getter>(std::move(take_points), std::move(otherwise)));
  });
  module.def("make_setter", [](nb::str name, nb::object put_points, nb::object indexer) {
    return make_function(std::move(name),
                         std::make_unique<Setter>(std::move(put_points), std::move(indexer)));
  });
}

}  // namespace plait::np
