#include "autograd/native/total.h"

#include "arrays/native/indexer.h"

namespace plait::autograd {
namespace {

bool has_shape(nb::handle array, const Layout& layout) {
  return std::ranges::equal(layout_of(array).shape, layout.shape);
}

// The axes of `stretched` along which `shape` was broadcast.
Dims broadcast_axes(const Dims& shape, const Dims& stretched) {
  Dims axes;
  for (size_t axis = 0; axis < stretched.size(); ++axis) {
    const size_t from_end = stretched.size() - axis;
    const int64_t size = from_end <= shape.size() ? shape[shape.size() - from_end] : 1;
    if (size != stretched[axis]) axes.push_back(static_cast<int64_t>(axis));
  }
  return axes;
}

// Sums over the axes that were broadcast, or else reshapes, and moves to the layout's device.
nb::object conform(nb::object gradient, const Layout& layout) {
  if (const Layout& given = layout_of(gradient); given.size != layout.size) {
    const Dims axes = broadcast_axes(layout.shape, given.shape);
    if (axes.size() > 0) gradient = PLAIT_F(sum, gradient, tuple_from(axes));
  }
  if (!has_shape(gradient, layout)) gradient = PLAIT_F(view, gradient, layout.shape_tuple);
  if (layout_of(gradient).context.is(layout.context)) return gradient;
  return PLAIT_F(as_in_context, gradient, layout.context);
}

}  // namespace

void Total::add(nb::object gradient) {
  if (gradient.type().is(python.SparseGradient)) {
    PyObject* const* fields = PySequence_Fast_ITEMS(gradient.ptr());
    return add_sparse(fields[0], nb::borrow(fields[1]), fields[2], fields[3]);
  }
  gradient = conform(std::move(gradient), layout);
  if (!array) {
    array = as_dtype(std::move(gradient), layout.dtype);
  } else if (is_buffer) {
    add_in_place(array, as_dtype(std::move(gradient), layout_of(array).dtype));
  } else {
    const bool may_be_float16 = layout.itemsize == 2;
    const nb::object dtype =
        may_be_float16 ? call_with(python.compute_dtype, layout.dtype) : layout.dtype;
    const nb::object so_far = as_dtype(array, dtype);
    array = PLAIT_F(add, so_far, as_dtype(std::move(gradient), dtype));
  }
}

void Total::add_buffer(nb::object buffer) {
  is_buffer = true;
  if (nb::object so_far = std::exchange(array, std::move(buffer))) add(std::move(so_far));
}

void Total::add_sparse(nb::handle shape, nb::object values, nb::handle add_to, nb::handle args) {
  const bool has_own_shape = shape.equal(layout.shape_tuple);
  nb::object total;
  if (has_own_shape && is_part_of_root()) {
    total = view_like(root->as_buffer(), layout, offset);
  } else {
    total = has_own_shape ? as_buffer() : PLAIT_F(view, as_buffer(), shape);
  }
  values = as_dtype(std::move(values), layout_of(total).dtype);
  if (PyTuple_Check(add_to.ptr())) return add_in_place(select(total, add_to.ptr()), values);
  SmallVector<PyObject*, 8> arguments;
  for (nb::handle each : {total, values}) arguments.push_back(each.ptr());
  for (nb::handle each : nb::borrow<nb::tuple>(args)) arguments.push_back(each.ptr());
  vectorcall(add_to, arguments.data(), arguments.size(), nullptr);
}

// Whether each of the view's elements has a place of its own in its root's buffer.
bool Total::is_part_of_root() const {
  if (!root) return false;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.strides[axis] == 0) return false;
  }
  const Layout& whole = root->layout;
  int64_t stride = whole.itemsize;
  for (size_t axis = whole.shape.size(); axis-- > 0 && whole.size > 0;
       stride *= whole.shape[axis]) {
    if (whole.shape[axis] > 1 && whole.strides[axis] != stride) return false;
  }
  return true;
}

nb::object Total::as_buffer() {
  if (!is_buffer) {
    const bool is_wide = PyDataType_ISFLOAT(layout.dtype.ptr()) && layout.itemsize > 2;
    const nb::object dtype =
        is_wide ? layout.dtype : call_with(python.accumulation_dtype, layout.dtype);
    array = array ? PLAIT_F(cast, array, dtype)
                  : PLAIT_F(zeros, layout.shape_tuple, layout.context, dtype);
    is_buffer = true;
  }
  return array;
}

void Total::finish() {
  array = array ? as_dtype(array, layout.dtype)
                : PLAIT_F(zeros, layout.shape_tuple, layout.context, layout.dtype);
}

}  // namespace plait::autograd
