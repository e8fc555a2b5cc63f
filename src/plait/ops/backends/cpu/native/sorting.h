// The order of elements, and stable sorts by it. NaN is the largest value, and -0 equals 0.
//
// The work is done by NumPy's own sort, which uses vectors and needs no GIL. It is not stable, so
// it is given either keys that all differ, or values whose order among equals is then repaired.
#pragma once

#include <algorithm>

#include "ops/backends/cpu/native/kernels.h"

namespace plait {

// Ranks are integers, so that their order is total and no comparison has a special case.
template <class T>
using Rank = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

template <class T>
Rank<T> rank_of(T element) {
  using R = Rank<T>;
  if constexpr (Floating<T>) {
    using Bits = std::conditional_t<sizeof(T) == 2, int16_t, R>;
    constexpr R infinity = sizeof(T) == 2 ? 0x7C00 : sizeof(T) == 4 ? 0x7F800000 : R(0x7FFLL << 52);
    const Bits bits = std::bit_cast<Bits>(element);
    const R size = bits & std::numeric_limits<Bits>::max();
    return size > infinity ? infinity + 1 : bits < 0 ? -size : size;
  } else if constexpr (std::is_same_v<T, std::make_unsigned_t<R>>) {
    return static_cast<R>(element) ^ std::numeric_limits<R>::min();
  } else {
    return static_cast<Value<T>>(element);
  }
}

// Sorts numbers of 4 or 8 bytes upwards, with NaN last. It is made while the GIL is held.
template <class T>
class NumpySort {
 public:
  NumpySort() {
    constexpr int real = sizeof(T) == 4 ? NPY_FLOAT32 : NPY_FLOAT64;
    constexpr int whole = sizeof(T) == 4 ? NPY_INT32 : NPY_INT64;
    constexpr int natural = sizeof(T) == 4 ? NPY_UINT32 : NPY_UINT64;
    constexpr int integer = std::is_signed_v<T> ? whole : natural;
    PyArray_Descr* dtype = PyArray_DescrFromType(Floating<T> ? real : integer);
    sort_ = PyDataType_GetArrFuncs(dtype)->sort[NPY_QUICKSORT];
    Py_DECREF(dtype);
  }

  void operator()(T* first, int64_t count) const {
    if (sort_) return void(sort_(first, count, nullptr));
    std::sort(first, first + count, [](T a, T b) { return rank_of(a) < rank_of(b); });
  }

 private:
  PyArray_SortFunc* sort_;  // null if this NumPy does not expose it
};

// Elements of which a higher rank is better.
template <class T>
struct Ranked {
  const T* data;
  int64_t stride, length;
  Rank<T> flip;  // all ones to prefer small values

  T operator[](int64_t i) const { return data[i * stride]; }
  Rank<T> rank(int64_t i) const { return rank_of((*this)[i]) ^ flip; }
};

// Sorts positions in a row, the best element's first. A key is as many of the rank's bits as fit
// above the position. Where those are not all, positions that tie are sorted again by the next.
template <class T>
PLAIT_VECTORISED void sort_positions(const Ranked<T>& given, const NumpySort<int64_t>& sort,
                                     int64_t* keys, int64_t count, int bits_done = 0) {
  constexpr int kRankBits = 8 * sizeof(Rank<T>);
  const Ranked<T> row = given;  // a copy, which no store can be taken to change
  const int position_bits = std::bit_width(static_cast<uint64_t>(row.length));
  const int64_t position = (int64_t{1} << position_bits) - 1;
  // Without the sign, which the rank's first bit is but a later one is not.
  const int64_t sign = bits_done ? std::numeric_limits<int64_t>::min() : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t bits = int64_t{~row.rank(keys[i])} << (64 - kRankBits + bits_done);
    keys[i] |= (bits ^ sign) & ~position;
  }
  if (std::is_sorted(keys, keys + count, std::greater{})) {
    std::reverse(keys, keys + count);
  } else if (!std::is_sorted(keys, keys + count)) {
    sort(keys, count);
  }

  bits_done += 64 - position_bits;
  if (bits_done >= kRankBits) {
    for (int64_t i = 0; i < count; ++i) keys[i] &= position;
    return;
  }
  for (int64_t begin = 0, end; begin < count; begin = end) {
    const int64_t bits = keys[begin] & ~position;
    for (end = begin; end < count && (keys[end] & ~position) == bits;) keys[end++] &= position;
    if (end - begin > 1) sort_positions(row, sort, keys + begin, end - begin, bits_done);
  }
}

// Copies a row to `sorted`, the best first.
template <class T>
PLAIT_VECTORISED void sort_values(const Ranked<T>& given, const NumpySort<T>& sort, T* sorted) {
  const Ranked<T> row = given;
  Rank<T> has_twins = 0;  // elements that have the same rank as others with different bits
  for (int64_t i = 0; i < row.length; ++i) {
    const T x = sorted[i] = row[i];
    if constexpr (Floating<T>) {
      has_twins |= (x != x) | (std::bit_cast<Rank<T>>(x) == std::bit_cast<Rank<T>>(-T{0}));
    }
  }
  sort(sorted, row.length);
  if (!row.flip) std::reverse(sorted, sorted + row.length);
  if (!has_twins) return;
  for (const T twin : {T{0}, std::numeric_limits<T>::quiet_NaN()}) {
    const Rank<T> rank = rank_of(twin) ^ row.flip;
    T* next = std::partition_point(sorted, sorted + row.length,
                                   [&](T x) { return (rank_of(x) ^ row.flip) > rank; });
    for (int64_t i = 0; i < row.length && next < sorted + row.length; ++i) {
      if (row.rank(i) == rank) *next++ = row[i];
    }
  }
}

}  // namespace plait
