// Indexing by arrays, in two steps. `index_offsets` checks every index and turns it into a byte
// offset. Only then does a gather or scatter touch data, so a bad index can cause neither an access
// out of bounds nor a partial write (P3).
#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/backends/cpu/native/loop.h"
#include "ops/core/native/bad_index.h"

namespace plait {
namespace {

struct IndexedAxis {
  int64_t number, size, stride;
  bool is_first;  // of the axes whose offsets are added up
  bool takes_negatives;
};

template <class T>
[[noreturn, gnu::noinline]] void refuse_index(T index, const IndexedAxis& axis) {
  throw bad_index(index, axis.number, axis.size);
}

// Sets the offsets of contiguous integers, and returns whether they were all in range. It has no
// early exit, so that it is vectorised.
template <class T>
PLAIT_VECTORISED bool set_offsets(const T* indices, npy_intp count, IndexedAxis axis,
                                  int64_t* offsets) {
  const uint64_t wrap = axis.takes_negatives ? axis.size : 0, last = axis.size - 1;
  uint64_t signs = 0;  // its top bit is set once an index is below 0 or beyond the last
  for (npy_intp i = 0; i < count; ++i) {
    const uint64_t index =
        static_cast<uint64_t>(indices[i]) + (std::cmp_less(indices[i], 0) ? wrap : 0);
    signs |= index | (last - index);
    offsets[i] = static_cast<int64_t>(index * axis.stride);
  }
  return signs >> 63 == 0;
}

// Operands: indices, offsets. A float is truncated, and a negative index counts from the end.
template <class T>
void index_offsets(char** data, const npy_intp* count, const npy_intp* strides, void* extra) {
  const IndexedAxis axis = *static_cast<const IndexedAxis*>(extra);
  char *const indices = data[0], *const offsets = data[1];
  const npy_intp n = *count, index_stride = strides[0], offset_stride = strides[1];
  if constexpr (std::is_integral_v<T>) {
    if (axis.is_first && index_stride == sizeof(T) && offset_stride == sizeof(int64_t) &&
        set_offsets(reinterpret_cast<const T*>(indices), n, axis,
                    reinterpret_cast<int64_t*>(offsets))) {
      return;
    }
  }
  for (npy_intp i = 0; i < n; ++i) {
    const Value<T> given = element_at<T>(indices, index_stride, i);
    if constexpr (Floating<T>) {
      if (!(std::fabs(given) < 0x1p63f)) refuse_index(given, axis);
    }
    auto index = static_cast<int64_t>(given);
    if (!std::is_unsigned_v<T> && index < 0 && axis.takes_negatives) index += axis.size;
    if (index < 0 || index >= axis.size) refuse_index(given, axis);
    int64_t& offset = element_at<int64_t>(offsets, offset_stride, i);
    offset = (axis.is_first ? 0 : offset) + index * axis.stride;
  }
}

// Operands: indices, offsets. Every index is clipped or wrapped into the axis, which is not empty.
template <class T, bool Wraps>
PLAIT_VECTORISED void clamped_offsets(char** data, const npy_intp* count, const npy_intp* strides,
                                      void* extra) {
  const IndexedAxis axis = *static_cast<const IndexedAxis*>(extra);
  const auto offset_of = [=](T given) {
    auto index = convert<int64_t>(given);
    if constexpr (!Wraps) {
      index = std::clamp<int64_t>(index, 0, axis.size - 1);
    } else if (index < 0 || index >= axis.size) {
      index %= axis.size;
      if (index < 0) index += axis.size;
    }
    return index * axis.stride;
  };
  char *const indices = data[0], *const offsets = data[1];
  const npy_intp n = *count, index_stride = strides[0], offset_stride = strides[1];
  if (index_stride == sizeof(T) && offset_stride == sizeof(int64_t)) {
    const auto* first = reinterpret_cast<const T*>(indices);
    std::transform(first, first + n, reinterpret_cast<int64_t*>(offsets), offset_of);
    return;
  }
  for (npy_intp i = 0; i < n; ++i) {
    element_at<int64_t>(offsets, offset_stride, i) =
        offset_of(element_at<T>(indices, index_stride, i));
  }
}

// Operands: source, offsets, destination. The offsets apply to the destination in a scatter, and to
// the source in a gather. That operand has stride 0 along the axes on which the offsets vary.
template <size_t Bytes, bool Scatters>
void transfer(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  char *const from = data[0], *const offsets = data[1], *const to = data[2];
  const npy_intp n = *count, from_stride = strides[0], offset_stride = strides[1],
                 to_stride = strides[2];
  const auto copy = [=](npy_intp i, size_t bytes) {
    const int64_t offset = element_at<int64_t>(offsets, offset_stride, i);
    std::memcpy(to + i * to_stride + (Scatters ? offset : 0),
                from + i * from_stride + (Scatters ? 0 : offset), bytes);
  };
  if (offset_stride == 0 && from_stride == Bytes && to_stride == Bytes) return copy(0, n * Bytes);
#pragma GCC unroll 4
  for (npy_intp i = 0; i < n; ++i) copy(i, Bytes);
}

template <class T>
PLAIT_VECTORISED void add_row(const T* __restrict terms, T* __restrict totals, npy_intp n) {
  for (npy_intp i = 0; i < n; ++i) totals[i] += terms[i];
}

// The operands are those of a scatter.
template <class T>
void scatter_add(char** data, const npy_intp* count, const npy_intp* strides, void*) {
  char *const from = data[0], *const offsets = data[1], *const to = data[2];
  const npy_intp n = *count, from_stride = strides[0], offset_stride = strides[1],
                 to_stride = strides[2];
  const auto total = [=](npy_intp i) -> T& {
    return element_at<T>(to + element_at<int64_t>(offsets, offset_stride, i), to_stride, i);
  };
  if (offset_stride == 0 && from_stride == sizeof(T) && to_stride == sizeof(T)) {
    return add_row(reinterpret_cast<const T*>(from), &total(0), n);
  }
  for (npy_intp i = 0; i < n; ++i) total(i) += element_at<T>(from, from_stride, i);
}

Loop index_offsets_loop(nb::handle dtype, int64_t number, int64_t size, int64_t stride,
                        bool is_first, bool takes_negatives) {
  return with_type(dtype_from(dtype), [&]<class T>() -> Loop {
    if constexpr (std::is_same_v<T, Bool>) {
      throw std::invalid_argument("bool is not an index dtype");
    } else {
      return {index_offsets<T>, 1,
              std::make_shared<IndexedAxis>(number, size, stride, is_first, takes_negatives),
              Order::each_chunk};
    }
  });
}

Loop clamped_offsets_loop(nb::handle dtype, bool wraps, int64_t size, int64_t stride) {
  const auto axis = std::make_shared<IndexedAxis>(0, size, stride, true, false);
  return with_type(dtype_from(dtype), [&]<class T>() {
    return Loop{wraps ? clamped_offsets<T, true> : clamped_offsets<T, false>, 1, axis};
  });
}

// With `whole_rows`, the offsets do not vary along the last axis.
template <class T>
double transfer_cost(bool whole_rows) {
  return whole_rows ? 0.05 * sizeof(T) : 1;
}

// A scatter runs in order, so that the last of several writes to one element wins.
template <bool Scatters>
Loop transfer_loop(nb::handle dtype, bool whole_rows) {
  const auto loop = []<class T>(bool rows) {
    return Loop{transfer<sizeof(T), Scatters>, transfer_cost<T>(rows), nullptr,
                Scatters ? Order::all : Order::any};
  };
  switch (itemsize_of(dtype_from(dtype))) {
    case 1: return loop.template operator()<char[1]>(whole_rows);
    case 2: return loop.template operator()<char[2]>(whole_rows);
    case 4: return loop.template operator()<char[4]>(whole_rows);
    case 8: return loop.template operator()<char[8]>(whole_rows);
    default: return loop.template operator()<char[16]>(whole_rows);
  }
}

// It runs in order, so sums have the same bits on every run. Integers are added as unsigned, to
// wrap.
Loop scatter_add_loop(nb::handle dtype, bool whole_rows) {
  const auto loop = [&]<class T>(T) {
    return Loop{scatter_add<T>, transfer_cost<T>(whole_rows), nullptr, Order::all};
  };
  switch (dtype_from(dtype)) {
    case DType::float32: return loop(float{});
    case DType::float64: return loop(double{});
    case DType::int64: return loop(uint64_t{});
    default: throw std::invalid_argument("not a dtype in which terms are added up");
  }
}

}  // namespace

void bind_index_loops(nb::module_& module) {
  module.def("index_offsets_loop", index_offsets_loop);
  module.def("clamped_offsets_loop", clamped_offsets_loop);
  module.def("scatter_add_loop", scatter_add_loop);
  module.def("gather_loop", transfer_loop<false>);
  module.def("scatter_loop", transfer_loop<true>);
}

}  // namespace plait
