#include "np/native/masks.h"

#include "np/native/bindings.h"
#include "np/native/host_data.h"

namespace plait::np {
namespace {

// Copying an element costs what noting its position would, so that is done at any size. But rows,
// and filling with one value, are left to tasks beyond this many bytes.
constexpr int64_t kMostInlineBytes = 1 << 16;

constexpr int64_t kBlock = 64;

bool is_contiguous(const Layout& layout) {
  int64_t stride = layout.itemsize;
  for (size_t axis = layout.shape.size(); axis-- > 0; stride *= layout.shape[axis]) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != stride) return false;
  }
  return true;
}

// Bit i says whether byte i of a block is not zero.
uint64_t bits_of(const uint8_t* block) {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kLow = 0x7F7F7F7F7F7F7F7F, kGatherHighBits = 0x0002040810204081;
  uint64_t bits = 0;
  for (int at = 0; at < kBlock; at += 8) {
    uint64_t word;
    std::memcpy(&word, block + at, sizeof word);
    bits |= ((((word & kLow) + kLow) | word) & ~kLow) * kGatherHighBits >> 56 << at;
  }
  return bits;
}

bool has_few_bits(uint64_t bits) {
  for (int i = 0; i < 3; ++i) bits &= bits - 1;
  return bits == 0;
}

// The bools of a mask, and how many are true.
class Trues {
 public:
  Trues(const void* bools, int64_t size) : bools_(static_cast<const uint8_t*>(bools)), size_(size) {
    constexpr int64_t kFitsByte = 240;
    for (int64_t at = 0; at < size; at += kFitsByte) {
      uint8_t some = 0;
      for (int64_t i = at; i < std::min(at + kFitsByte, size); ++i) some += bools_[i] != 0;
      count += some;
    }
  }

  // Calls `visit(position, number, length)` for the true ones from the `number`th, which are side
  // by side from `position`. It stays within `count` even if another library changes the mask (P3).
  void for_each(auto visit) const {
    const int64_t size = size_, total = count;
    int64_t number = 0;
    for (int64_t at = 0; at < size; at += kBlock) {
      uint64_t bits;
      if (size - at >= kBlock) {
        bits = bits_of(bools_ + at);
      } else {
        uint8_t padded[kBlock] = {};
        std::memcpy(padded, bools_ + at, size - at);
        bits = bits_of(padded);
      }
      const bool has_long_runs = has_few_bits(bits & ~(bits << 1));
      while (has_long_runs && bits) {
        const int first = std::countr_zero(bits);
        const int64_t length = std::min<int64_t>(std::countr_one(bits >> first), total - number);
        visit(at + first, number, length);
        number += length;
        bits &= bits + (bits & -bits);
      }
      for (; bits && number < total; bits &= bits - 1) {
        visit(at + std::countr_zero(bits), number++, 1);
      }
    }
  }

  int64_t count = 0;

 private:
  const uint8_t* bools_;
  int64_t size_;
};

// Calls `body(bytes)`, with a constant for the usual sizes, so that each copy is one instruction.
// Runs are copied by `memmove`, since GCC turns a short `memcpy` into the slow `rep movs`.
void with_row_size(int64_t bytes, auto body) {
  switch (bytes) {
    case 1: return body(std::integral_constant<int64_t, 1>());
    case 4: return body(std::integral_constant<int64_t, 4>());
    case 8: return body(std::integral_constant<int64_t, 8>());
    case 16: return body(std::integral_constant<int64_t, 16>());
    default: return body(bytes);
  }
}

char* contiguous_data(const Array& array, const Modes& modes, Mode mode = Mode::read) {
  const bool is_usable = allows_shortcuts(modes) && is_contiguous(*array.layout);
  return is_usable ? shortcut_data(array, modes, mode) : nullptr;
}

const char* wait_for_mask(const Array& mask, const Modes& modes) {
  PyObject* const object = const_cast<PyObject*>(&mask.ob_base);
  checked(PyObject_CallMethodNoArgs(object, PLAIT_NAME(wait_to_read).ptr()));
  return contiguous_data(mask, modes);
}

// Allocating a result may let other threads run. This tells whether they left a ready input alone.
class Unchanged {
 public:
  explicit Unchanged(const Array& array)
      : array_(array), data_(ready_data(array)), version_(array.variable->version) {}
  explicit operator bool() const {
    return ready_data(array_) == data_ && array_.variable->version == version_;
  }

 private:
  const Array& array_;
  const char* data_;
  uint64_t version_;
};

// The bytes of `array` for each bool of a mask on its leading axes, or 0 if no shortcut applies.
int64_t row_bytes(const Layout& array, const Layout& mask) {
  const bool covers = mask.shape.size() <= array.shape.size() && array.size > 0 &&
                      std::equal(mask.shape.begin(), mask.shape.end(), array.shape.begin());
  if (!covers || !mask.context.is(array.context)) return 0;
  return array.size == mask.size || array.bytes() <= kMostInlineBytes ? array.bytes() / mask.size
                                                                      : 0;
}

Dims selected_shape(const Layout& array, const Layout& mask, int64_t count) {
  Dims shape;
  shape.push_back(count);
  for (size_t axis = mask.shape.size(); axis < array.shape.size(); ++axis) {
    shape.push_back(array.shape[axis]);
  }
  return shape;
}

nb::object positions_of(const Trues& trues, nb::handle context, auto is_unchanged) {
  Dims shape;
  shape.push_back(trues.count);
  nb::object result = fresh_array(shape, DType::int64, context);
  allocate_or_refuse(*Array::from(result)->variable);
  if (!is_unchanged) return {};
  auto* positions = reinterpret_cast<int64_t*>(data_of(result));
  trues.for_each([=](int64_t position, int64_t number, int64_t length) {
    for (int64_t i = 0; i < length; ++i) positions[number + i] = position + i;
  });
  return result;
}

// For a contiguous NumPy array of bools, which no other thread may change.
nb::object positions_in_snapshot(nb::handle source, nb::handle host_context) {
  auto* mask = reinterpret_cast<PyArrayObject*>(source.ptr());
  if (!PyArray_Check(source.ptr()) || !PyArray_ISBOOL(mask) || !PyArray_IS_C_CONTIGUOUS(mask)) {
    throw nb::type_error("expected a contiguous NumPy array of bools");
  }
  return positions_of(Trues(PyArray_DATA(mask), PyArray_SIZE(mask)), host_context, true);
}

bool fill_masked(const Array& array, const Array& mask, PyObject* value, char* target,
                 const char* bools, const Modes& modes) {
  const Layout& layout = *array.layout;
  nb::handle context = layout.context;
  Element element;
  if (layout.size != mask.layout->size || layout.bytes() > kMostInlineBytes ||
      !read_element(value, modes, context, element) || !cast(element, dtype_in(layout))) {
    return false;
  }
  Trues(bools, layout.size).for_each([&](int64_t position, int64_t, int64_t length) {
    for (int64_t i = position; i < position + length; ++i) {
      element.store(target + i * layout.itemsize);
    }
  });
  return true;
}

bool spread_masked(const Array& array, const Array& mask, const Array& value, char* target,
                   const char* bools, int64_t bytes, const Modes& modes) {
  const Layout &layout = *array.layout, &given = *value.layout;
  const char* source = contiguous_data(value, modes);
  if (!source || !given.dtype.is(layout.dtype) || !given.context.is(layout.context)) return false;
  const Trues trues(bools, mask.layout->size);
  if (!std::ranges::equal(given.shape, selected_shape(layout, *mask.layout, trues.count))) {
    return false;
  }
  with_row_size(bytes, [&](auto row) {
    trues.for_each([=](int64_t position, int64_t number, int64_t length) {
      std::memmove(target + position * row, source + number * row, length * row);
    });
  });
  return true;
}

}  // namespace

nb::object true_positions(const Array& mask, const Modes& modes) {
  const ArraysInUse in_use(mask);
  const char* bools = wait_for_mask(mask, modes);
  if (!bools) return {};
  return positions_of(Trues(bools, mask.layout->size), mask.layout->context, Unchanged(mask));
}

nb::object read_masked(const Array& array, const Array& mask, const Modes& modes) {
  const ArraysInUse in_use(mask);  // the caller has listed `array`
  const Layout& layout = *array.layout;
  const int64_t bytes = row_bytes(layout, *mask.layout);
  const char* bools = bytes ? wait_for_mask(mask, modes) : nullptr;
  const char* source = bools ? contiguous_data(array, modes) : nullptr;
  if (!source) return {};

  const Trues trues(bools, mask.layout->size);
  const Unchanged is_same_array(array), is_same_mask(mask);
  nb::object result =
      allocate(selected_shape(layout, *mask.layout, trues.count), dtype_in(layout), layout.context);
  if (!result.is_valid() || !is_same_array || !is_same_mask) return {};
  char* target = data_of(result);
  with_row_size(bytes, [&](auto row) {
    trues.for_each([=](int64_t position, int64_t number, int64_t length) {
      std::memmove(target + number * row, source + position * row, length * row);
    });
  });
  ++callers.ran_inline;
  return result;
}

bool write_masked(const Array& array, const Array& mask, PyObject* value, const Modes& modes) {
  const Array* source = Array::from(value);
  if (mask.variable == array.variable || (source && source->variable == array.variable)) {
    return false;
  }
  const int64_t bytes = row_bytes(*array.layout, *mask.layout);
  char* target = bytes ? contiguous_data(array, modes, Mode::update) : nullptr;
  const char* bools = target ? contiguous_data(mask, modes) : nullptr;
  if (!bools) return false;
  const bool is_done = source && source->layout->shape.size() > 0
                           ? spread_masked(array, mask, *source, target, bools, bytes, modes)
                           : fill_masked(array, mask, value, target, bools, modes);
  if (is_done) {
    array.variable->count_write("np.assign");
    ++callers.ran_inline;
  }
  return is_done;
}

void bind_masks(nb::module_& module) {
  module.def("positions_in_snapshot", positions_in_snapshot);
  module.def("true_positions", [](nb::handle object) {
    const Array* mask = Array::from(object);
    nb::object positions = is_mask(mask) ? true_positions(*mask, current_modes()) : nb::object();
    return positions.is_valid() ? positions : nb::none();
  });
}

}  // namespace plait::np
