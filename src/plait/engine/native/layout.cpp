#include "engine/native/layout.h"

#include <vector>

#include "engine/native/numpy.h"

namespace plait {
namespace {

// The layouts that exist, by linear probing. New sizes add and remove one in nearly every call,
// and a table of nodes would allocate each time.
class LayoutTable {
 public:
  const Layout* find(uint64_t hash, auto matches) const {
    for (size_t at = wrapped(hash); slots_[at].layout; at = wrapped(at + 1)) {
      if (slots_[at].hash == hash && matches(*slots_[at].layout)) return slots_[at].layout;
    }
    return nullptr;
  }

  void insert(uint64_t hash, const Layout* layout) {
    if (2 * ++size_ > slots_.size()) {
      for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
        if (slot.layout) place(slot);
      }
    }
    place({hash, layout});
  }

  // A later slot moves into the gap if a search for it would otherwise stop there.
  void erase(uint64_t hash, const Layout* layout) {
    size_t gap = wrapped(hash);
    for (; slots_[gap].layout != layout; gap = wrapped(gap + 1)) {
      if (!slots_[gap].layout) return;  // making it has failed
    }
    for (size_t at = wrapped(gap + 1); slots_[at].layout; at = wrapped(at + 1)) {
      if (wrapped(at - slots_[at].hash) < wrapped(at - gap)) continue;
      slots_[std::exchange(gap, at)] = slots_[at];
    }
    slots_[gap] = {};
    --size_;
  }

 private:
  struct Slot {
    uint64_t hash = 0;
    const Layout* layout = nullptr;
  };

  size_t wrapped(uint64_t position) const { return position & (slots_.size() - 1); }

  void place(Slot slot) {
    size_t at = wrapped(slot.hash);
    while (slots_[at].layout) at = wrapped(at + 1);
    slots_[at] = slot;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1024);
  size_t size_ = 0;
};

auto& interned = *new LayoutTable;

// A stride that is never stepped along gets the value that it has in a contiguous array. Then two
// layouts of the same elements are equal, and contiguity can be tested by comparing strides.
void normalise(const Dims& shape, Dims& strides, int64_t itemsize) {
  const bool is_empty = std::ranges::find(shape, 0) != shape.end();
  int64_t contiguous = itemsize;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (is_empty || shape[axis] == 1) strides[axis] = contiguous;
    contiguous *= std::max<int64_t>(shape[axis], 1);
  }
}

}  // namespace

Dims dims_from(nb::handle sequence) {
  Dims dims;
  for (nb::handle item : nb::tuple(sequence)) dims.push_back(nb::cast<int64_t>(item));
  return dims;
}

nb::tuple tuple_from(const Dims& dims) {
  nb::object items = checked(PyTuple_New(static_cast<Py_ssize_t>(dims.size())));
  for (size_t i = 0; i < dims.size(); ++i) {
    PyTuple_SET_ITEM(items.ptr(), i, checked(PyLong_FromLongLong(dims[i])).release().ptr());
  }
  return nb::steal<nb::tuple>(items.release());
}

Range byte_span(const Dims& shape, const Dims& strides, int64_t itemsize) {
  if (std::ranges::find(shape, 0) != shape.end()) return {0, 0};
  Range span{0, itemsize};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach, &bound = strides[axis] < 0 ? span.begin : span.end;
    if (__builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach) ||
        __builtin_add_overflow(bound, reach, &bound)) {
      refuse("RangeError", "the array spans more bytes than an address can count");
    }
  }
  return span;
}

LayoutRef Layout::get(const Dims& shape, Dims strides, nb::handle dtype, nb::handle context) {
  const int64_t itemsize = PyDataType_ELSIZE(reinterpret_cast<PyArray_Descr*>(dtype.ptr()));
  normalise(shape, strides, itemsize);

  SmallVector<uint64_t, 16> words;
  for (nb::handle object : {dtype, context}) words.push_back(std::bit_cast<uint64_t>(object.ptr()));
  for (const int64_t size : shape) words.push_back(size);
  for (const int64_t stride : strides) words.push_back(stride);
  const uint64_t hash = hash_words(words);

  const auto matches = [&](const Layout& known) {
    return known.dtype.is(dtype) && known.context.is(context) &&
           std::ranges::equal(known.shape, shape) && std::ranges::equal(known.strides, strides);
  };
  if (const Layout* known = interned.find(hash, matches)) return known;

  auto* layout = new Layout;
  LayoutRef result = layout;
  layout->hash_ = hash;
  layout->shape = shape;
  layout->strides = strides;
  layout->dtype = nb::borrow(dtype);
  layout->context = nb::borrow(context);
  layout->device = nb::cast<Device*>(context);
  layout->itemsize = itemsize;
  layout->size = 1;
  for (const int64_t size : shape) layout->size *= size;
  layout->span = byte_span(shape, strides, itemsize);
  layout->shape_tuple = tuple_from(shape);
  interned.insert(hash, layout);
  return result;
}

LayoutRef Layout::of(nb::handle description) {
  return get(dims_from(PLAIT_ATTRIBUTE(description, shape)),
             dims_from(PLAIT_ATTRIBUTE(description, strides)), PLAIT_ATTRIBUTE(description, dtype),
             PLAIT_ATTRIBUTE(description, context));
}

void bind_layouts(nb::module_& module) {
  module.def("byte_span", [](nb::handle shape, nb::handle strides, int64_t itemsize) {
    const Range span = byte_span(dims_from(shape), dims_from(strides), itemsize);
    return nb::make_tuple(span.begin, span.end);
  });
}

Layout::~Layout() { interned.erase(hash_, this); }

}  // namespace plait
