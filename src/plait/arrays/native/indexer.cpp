// Basic indexing: integers, slices, None and the ellipsis. A key's values differ from call to call,
// so it has no plan. It is checked and applied here each time, and gives a strided view, on which
// an ordinary operator then reads or assigns. Any other key goes to Python.
#include "arrays/native/indexer.h"

#include <nanobind/stl/string.h>

#include <array>

#include "ops/core/native/bad_index.h"
#include "ops/dispatch/native/function.h"
#include "ops/dispatch/native/numbers.h"

namespace plait {
namespace {

using Items = std::span<PyObject* const>;

bool is_integer(PyObject* item) {
  return (PyLong_Check(item) && !PyBool_Check(item)) ||
         (PyArray_IsScalar(item, Integer) && PyIndex_Check(item));
}

bool is_basic(PyObject* item) {
  return is_integer(item) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis;
}

bool is_bare_colon(PyObject* key) {
  const auto* slice = reinterpret_cast<PySliceObject*>(key);
  return PySlice_Check(key) && slice->start == Py_None && slice->stop == Py_None &&
         slice->step == Py_None;
}

// How many axes the key names, one by one.
size_t count_named_axes(Items items, const Layout& layout) {
  const auto ellipses = std::ranges::count(items, Py_Ellipsis);
  const size_t named = items.size() - ellipses - std::ranges::count(items, Py_None);
  if (ellipses > 1) refuse("BoundsError", "index: at most one ellipsis is allowed");
  if (named > layout.shape.size()) {
    refuse("BoundsError", "index: " + std::to_string(named) + " indices are too many for shape " +
                              show(layout.shape_tuple));
  }
  return named;
}

int64_t resolve_integer(PyObject* item, size_t axis, int64_t size) {
  const int64_t index = PyNumber_AsSsize_t(item, nullptr);  // clamps
  if (index < -size || index >= size) {
    refuse("BoundsError", bad_index_message(nb::str(nb::handle(item)).c_str(), axis, size));
  }
  return index < 0 ? index + size : index;
}

struct Slice {
  Py_ssize_t start, stop, step;
};

Slice unpack_slice(PyObject* item) {
  Slice range;
  if (PySlice_Unpack(item, &range.start, &range.stop, &range.step) == 0) return range;
  const nb::python_error error;
  const bool is_type_error = error.matches(PyExc_TypeError);
  // A bound can be an array, whose own failure must come through.
  if (!is_type_error &&
      !(error.matches(PyExc_ValueError) && !error.matches(error_class("PlaitError")))) {
    throw error;
  }
  refuse(is_type_error ? "ArgumentTypeError" : "ArgumentError",
         "index: a slice takes integers or None, and a step other than 0, not " + show(item));
}

// Making a layout costs as much as the rest of a view, so those of recent views are kept.
void keep_for_a_while(const Layout& layout) {
  static std::array<const Layout*, 61> recent{};
  layout.inc_ref();
  const Layout*& slot = recent[reinterpret_cast<uintptr_t>(&layout) % recent.size()];
  if (const Layout* old = std::exchange(slot, &layout)) old->dec_ref();
}

}  // namespace

nb::object select(nb::handle self, PyObject* const& key) {
  Array* array = Array::from(self);
  if (!array) refuse("ArgumentTypeError", "index: only an array can be indexed");
  if (is_bare_colon(key)) return nb::borrow(self);
  const Items items = PyTuple_Check(key) ? Items(PySequence_Fast_ITEMS(key), PyTuple_GET_SIZE(key))
                                         : Items(&key, 1);
  if (!std::ranges::all_of(items, is_basic)) return {};

  const ArraysInUse in_use(*array);  // a slice's bound may have to be waited for
  const Layout& layout = *array->layout;
  const size_t unnamed = layout.shape.size() - count_named_axes(items, layout);
  Dims shape, strides;
  const auto add_axis = [&](int64_t size, int64_t stride) {
    shape.push_back(size);
    strides.push_back(stride);
  };
  size_t axis = 0;
  const auto keep_axes_until = [&](size_t end) {
    for (; axis < end; ++axis) add_axis(layout.shape[axis], layout.strides[axis]);
  };

  int64_t offset = 0;
  for (PyObject* item : items) {
    if (item == Py_None) {
      add_axis(1, 0);
    } else if (item == Py_Ellipsis) {
      keep_axes_until(axis + unnamed);
    } else if (PySlice_Check(item)) {
      auto [start, stop, step] = unpack_slice(item);
      const int64_t size = PySlice_AdjustIndices(layout.shape[axis], &start, &stop, step);
      if (size > 0) offset += start * layout.strides[axis];
      add_axis(size, size > 1 ? step * layout.strides[axis] : 0);
      ++axis;
    } else {
      offset += resolve_integer(item, axis, layout.shape[axis]) * layout.strides[axis];
      ++axis;
    }
  }
  keep_axes_until(layout.shape.size());
  if (shape.size() > kMaxAxes) {
    refuse("BoundsError", "index: an array has at most " + std::to_string(kMaxAxes) + " axes");
  }
  if (shape.size() == 0 && layout.shape.size() == 0) return nb::borrow(self);

  const LayoutRef selected = Layout::get(shape, strides, layout.dtype, layout.context);
  keep_for_a_while(*selected);
  nb::object view =
      array->view(self.type(), *selected, array->offset + (selected->size > 0 ? offset : 0));
  if (array->may_have_gradient() && current_modes().recording) {
    record_basic_index(*array, items, *Array::from(view));
  }
  return view;
}

Points::Points(nb::handle array, Items items) {
  const Layout& layout = *Array::from(array)->layout;
  const size_t unnamed = layout.shape.size() - count_named_axes(items, layout);
  static const nb::handle colon = PySlice_New(nullptr, nullptr, nullptr);
  const nb::object basic = checked(PyTuple_New(std::ssize(items)));
  size_t axis = 0, view_axis = 0, advanced = 0, first_place = 0, last_place = 0, first_axis = 0;
  bool is_whole = true;
  for (size_t place = 0; place < items.size(); ++place) {
    PyObject* item = items[place];
    const bool is_array = Array::from(item), is_single = !is_array && is_integer(item);
    if (is_array || is_single) {
      if (advanced++ == 0) first_place = place, first_axis = view_axis;
      last_place = place;
    }
    if (is_array) {
      indices.append(nb::handle(item));
      axes.append(view_axis);
      labels.append(axis);
      item = colon.ptr();
    }
    PyTuple_SET_ITEM(basic.ptr(), place, Py_NewRef(item));
    is_whole &= item == Py_Ellipsis || is_bare_colon(item);
    axis += item == Py_Ellipsis ? unnamed : item != Py_None;
    view_axis += item == Py_Ellipsis ? unnamed : !is_single;
  }
  view = is_whole ? nb::borrow(array) : select(array, basic.ptr());
  if (!view.is_valid()) throw nb::value_error("not a key of basic parts and arrays");
  // As in NumPy, the new axes go first unless the arrays and integers are adjacent.
  position = nb::int_(last_place - first_place + 1 == advanced ? first_axis : 0);
}

namespace {

// A value that needs no converting.
bool is_plain_value(PyObject* value) { return Array::from(value) || classify_number(value); }

// `x[i] += y` ends by assigning a view to itself, which needs no task. But autograd must hear of an
// assignment between an array and a detached alias of it.
bool is_same(const Array& view, const Array* value, const Modes& modes) {
  return value && value->variable == view.variable && value->layout == view.layout &&
         value->offset == view.offset &&
         (!modes.recording || &value->base_or_self() == &view.base_or_self());
}

// `__getitem__(self, key)` or `__setitem__(self, key, value)`.
class Indexer final : public Callable {
 public:
  Indexer(bool assigns, nb::object on_view, nb::object otherwise)
      : assigns_(assigns), on_view_(std::move(on_view)), otherwise_(std::move(otherwise)) {}

  nb::object call(const RawCall& raw, const Modes& modes) const override {
    const size_t given = raw.positional;
    const bool is_plain =
        given == 2u + assigns_ && raw.size() == given && (!assigns_ || is_plain_value(raw.args[2]));
    const nb::object view = is_plain ? select(raw.args[0], raw.args[1]) : nb::object();
    if (!view.is_valid()) return vectorcall(otherwise_, raw.args, given, raw.keywords);
    if (!assigns_ && view.is(raw.args[0])) return view;
    if (assigns_ && is_same(*Array::from(view), Array::from(raw.args[2]), modes)) return view;
    PyObject* const args[] = {view.ptr(), raw.args[given - 1]};
    return vectorcall(on_view_, args, given - 1, nullptr);
  }

 private:
  bool assigns_;
  nb::object on_view_, otherwise_;
};

}  // namespace

void bind_indexers(nb::module_& module) {
  module.def(
      "make_indexer", [](nb::str name, bool assigns, nb::object on_view, nb::object otherwise) {
        return make_function(std::move(name), std::make_unique<Indexer>(assigns, std::move(on_view),
                                                                        std::move(otherwise)));
      });
  module.def("bad_index_message", bad_index_message);
  module.def("select_points", [](nb::handle array, nb::tuple key) {
    if (!Array::from(array)) throw nb::type_error("expected an array");
    const Points points(array, {PySequence_Fast_ITEMS(key.ptr()), key.size()});
    return nb::make_tuple(points.view, points.indices, points.axes, points.labels, points.position);
  });
  module.def("select", [](nb::handle array, nb::tuple key) {
    nb::object view = select(array, key.ptr());
    if (!view.is_valid()) throw nb::value_error("not a basic key");
    return view;
  });
}

}  // namespace plait
