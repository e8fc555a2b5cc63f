// The reductions, and the code that their kernels share.
//
// A reduction has an accumulator type `Total`, its `identity`, a `term` function that turns an
// element into a Total, and `combine`. A `leaf` is the number of elements that are reduced at the
// bottom of the pairwise tree, in independent `lanes` that fill the vector registers.
#pragma once

#include "ops/backends/cpu/native/kernels.h"

namespace plait {

inline constexpr int64_t kColumns = 1024;  // reduced together, so that their totals stay in L1
inline constexpr int64_t kJoined = 128;    // narrow rows are joined into rows of up to this width
inline constexpr int64_t kAhead = 8192;  // bytes to prefetch; the processor itself stops at a page

// Integers are accumulated as unsigned, so that overflow wraps.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;

template <class T>
struct Sum {
  using Total = Wrapping<T>;
  static constexpr int lanes = 32;
  static constexpr int64_t leaf = 16 * lanes;  // this bounds the consecutive roundings
  static constexpr Total identity = 0;
  static Total term(T x) { return static_cast<Total>(static_cast<Value<T>>(x)); }
  static Total combine(Total a, Total b) { return a + b; }
};

template <class T>
struct Product : Sum<T> {
  using Total = Wrapping<T>;
  static constexpr Total identity = 1;
  static Total combine(Total a, Total b) { return a * b; }
};

template <class Base>
struct SkippingNaN : Base {
  using Total = typename Base::Total;
  static Total term(Total x) { return x == x ? x : Base::identity; }
};

template <class T>
struct SumOfAbs : Sum<T> {
  static T term(T x) { return std::fabs(x); }
};

// In double, where the square of a float neither overflows nor vanishes.
struct SumOfSquares : Sum<double> {
  static double term(double x) { return x * x; }
};

// NaN beats every number, for the smallest as for the largest.
template <class T, bool kLargest>
struct Extreme {
  using Total = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::min();
  static constexpr int lanes = std::max<int>(32, 128 / sizeof(T));
  static constexpr int64_t leaf = 8192 / sizeof(T);
  static constexpr T identity = kLargest ? lowest : highest;
  static T term(T x) { return x; }
  static T combine(T a, T b) {
    const T better = (kLargest ? b > a : b < a) ? b : a;
    return b != b ? b : better;
  }
  static bool beats(T x, T best) { return !(kLargest ? x <= best : x >= best) & (best == best); }
};

// It leaves out NaN. A total is never NaN, so `combine` is one instruction.
template <class T>
struct LargestNumber : Extreme<T, true> {
  static T term(T x) { return combine(Extreme<T, true>::identity, x); }
  static T combine(T a, T b) { return b > a ? b : a; }
};

// The lanes stay in registers only if their loop is unrolled in full once it is vectorised. But a
// loop that is unrolled in full before that is not vectorised.
template <int kWidth>
[[gnu::always_inline]] inline void for_lanes(auto body) {
  if constexpr (kWidth > 8) {
#pragma GCC unroll 8
    for (int i = 0; i < kWidth; ++i) body(i);
  } else {
#pragma GCC unroll 4
    for (int i = 0; i < kWidth; ++i) body(i);
  }
}

// Reduces all the whole groups of `kWidth` elements, and advances `data` past them.
template <class R, int kWidth, class T>
[[gnu::always_inline]] inline auto fold_groups(const T*& data, const T* end) {
  if (end - data < kWidth) return R::identity;
  typename R::Total lanes[kWidth];
  for_lanes<kWidth>([&](int i) { lanes[i] = R::identity; });
  for (; end - data >= kWidth; data += kWidth) {
    for (size_t line = 0; line + 64 <= kWidth * sizeof(T); line += 64) {
      __builtin_prefetch(
          reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(data) + kAhead + line));
    }
    for_lanes<kWidth>([&](int i) { lanes[i] = R::combine(lanes[i], R::term(data[i])); });
  }
#pragma GCC unroll 7
  for (int width = kWidth / 2; width > 0; width /= 2) {
    for (int i = 0; i < width; ++i) lanes[i] = R::combine(lanes[i], lanes[i + width]);
  }
  return lanes[0];
}

// Inlined, so that it is compiled for its caller's instruction set.
template <class R, class T>
[[gnu::always_inline]] inline auto fold_leaf(const T* data, int64_t count) {
  constexpr int kFew = R::lanes > 32 ? 16 : 8;
  const T* end = data + count;
  auto total = R::identity;
  if (count >= kFew) {
    total = fold_groups<R, R::lanes>(data, end);
    total = R::combine(total, fold_groups<R, kFew>(data, end));
  }
  auto tail = R::identity;
#pragma GCC unroll 16
  for (int i = 0; i < kFew - 1; ++i) {
    if (data + i == end) break;
    tail = R::combine(tail, R::term(data[i]));
  }
  return R::combine(total, tail);
}

// Works on contiguous (outer, length, inner) data. An item of work is one tile of columns at one
// outer index. If `inner` is 1, an item is a row.
class AxisKernel : public RangeKernel {
 protected:
  explicit AxisKernel(nb::handle data) : data_(data) {
    const Dims shape = shape_of(data);
    outer_ = shape[0];
    length_ = shape[1];
    inner_ = shape[2];
    tiles_ = ceil_div(inner_, kColumns);
    group_ = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(kJoined / inner_)));
  }

  // If the columns cannot fill a vector, each `group_` rows (a power of two) count as one wide row.
  bool joins(int64_t rows) const { return group_ >= 4 && rows >= 2 * group_; }

  // The middle axis may be split too, into `blocks` of `rows` rows each.
  void cut_tiles(double element_cost, int64_t rows, int64_t blocks = 1) {
    const double row_cost = element_cost * static_cast<double>(std::min(inner_, kColumns));
    cut(outer_ * blocks * tiles_, 5 + static_cast<double>(rows) * (row_cost + (inner_ > 1)));
  }

  // Calls `body(piece, first column, columns)`. A piece is an outer index, or one block of it.
  template <class Body>
  void for_tiles(int64_t begin, int64_t end, Body body) const {
    int64_t piece = begin / tiles_, column = begin % tiles_ * kColumns;
    for (int64_t item = begin; item < end; ++item) {
      body(piece, column, std::min(kColumns, inner_ - column));
      if ((column += kColumns) >= inner_) {
        column = 0;
        ++piece;
      }
    }
  }

  Place data_;
  int64_t outer_, length_, inner_, tiles_, group_;
};

}  // namespace plait
