// A strip is a row, or a few neighbouring columns, along the middle axis of an (outer, length,
// inner) array. Both kinds have the same interface: `walk` visits each cursor, `Lanes` holds
// running results, `fold` narrows a loaded pack to Lanes, and `across` finishes a reduction over
// the lanes.
#pragma once

#include <utility>

#include "ops/backends/cpu/native/vector/pack.h"

namespace plait::vector {
namespace {

constexpr auto kPlus = [](auto a, auto b) { return a + b; };
constexpr auto kGreater = [](auto a, auto b) { return greater(a, b); };

// Consecutive elements, when inner is 1. The lanes share the row.
template <class T>
struct Row {
  using Lanes = Pack<T>;

  int64_t offset, length;

  void walk(auto visit) const { for_each_pack<T>(offset, offset + length, visit); }
  int64_t distance_to_next() const { return length; }
  Row moved(int64_t new_offset, int64_t new_length) const { return {new_offset, new_length}; }
  void store_result(T* array, int64_t at, Lanes result) const {
    array[at] = result.registers[0][0];
  }

  template <int N>
  static Lanes fold(auto combine, Pack<T, N> values) {
    const auto nth = [&](int i) { return Lanes::map([&] { return values.registers[i]; }); };
    if constexpr (N == 1) {
      return values;
    } else {
      static_assert(N == 4);
      return combine(combine(nth(0), nth(1)), combine(nth(2), nth(3)));
    }
  }

  template <int kDistance = Lanes::kLanes / 2>
  static Lanes across(auto combine, Lanes values) {
    if constexpr (kDistance == 0) {
      return values;
    } else {
      const auto swap = []<std::size_t... i>(auto one, std::index_sequence<i...>) {
        return __builtin_shufflevector(one, one, (i ^ kDistance)...);
      };
      const auto swapped = [&](auto one) {
        return swap(one, std::make_index_sequence<Lanes::kLanes>{});
      };
      return across<kDistance / 2>(combine, combine(values, Lanes::map(swapped, values)));
    }
  }
};

// Neighbouring columns, with one in each lane.
template <class Cursor>
struct Columns {
  using Lanes = typename Cursor::Lanes;

  Cursor first;
  int64_t length, stride;

  void walk(auto visit) const {
    Cursor at = first;
    for (int64_t i = 0; i < length; ++i, at.offset += stride) visit(at);
  }

  int64_t distance_to_next() const { return Lanes::kLanes; }

  Columns moved(int64_t new_offset, int64_t new_length) const {
    Columns result{first, new_length, stride};
    result.first.offset = new_offset;
    return result;
  }

  void store_result(auto* array, int64_t at, Lanes result) const {
    moved(at, 1).first.store(array, result);
  }

  static Lanes fold(auto, Lanes values) { return values; }
  static Lanes across(auto, Lanes values) { return values; }
};

// The largest of `term(cursor)` and `floor`. NaN is ignored.
template <class Strip, class T>
auto largest(const Strip& strip, T floor, auto term) {
  typename Strip::Lanes maximum = floor;
  strip.walk([&](auto at) {
    maximum = greater(Strip::fold(kGreater, at.padded(term(at), floor)), maximum);
  });
  return Strip::across(kGreater, maximum);
}

// The sum of `term(cursor)`. It is compensated: the rounding errors are summed separately.
template <class Strip>
auto sum(const Strip& strip, auto term) {
  typename Strip::Lanes total = 0, error = 0;
  strip.walk([&](auto at) {
    const auto part = Strip::fold(kPlus, at.padded(term(at), 0)), next = total + part;
    error = error + (part - (next - total));
    total = next;
  });
  // After an infinite term, `error` is NaN.
  return Strip::across(kPlus, total + if_less(magnitude(error), __builtin_inf(), error, 0));
}

}  // namespace
}  // namespace plait::vector
