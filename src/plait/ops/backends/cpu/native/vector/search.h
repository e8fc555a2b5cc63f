// The first NaN of each row, or else the first of its largest or smallest elements.
#pragma once

#include "ops/backends/cpu/native/vector/strips.h"

namespace plait::vector {
namespace {

// It finds the first pack that holds the best value, and then the position within that pack.
template <class T, bool kLargest>
struct Search {
  using One = Pack<T>;
  using Many = Pack<T, kInterleaved>;
  static constexpr int64_t kLeaf = 1 << 20;  // within which a float can hold any offset

  static constexpr auto kBetter = [](auto a, auto b) {
    return kLargest ? greater(a, b) : lesser(a, b);
  };
  static constexpr auto kLesser = [](auto a, auto b) { return lesser(a, b); };

  // Reading an element twice does no harm, so a leaf's last pack overlaps the one before it.
  static void walk(int64_t begin, int64_t end, auto visit) {
    for (; begin + Many::kLanes <= end; begin += Many::kLanes) visit(Whole<T, kInterleaved>{begin});
    for (; begin + One::kLanes <= end; begin += One::kLanes) visit(Whole<T, 1>{begin});
    if (begin < end) visit(Whole<T, 1>{end - One::kLanes});
  }

  static int64_t in_row(const T* data, int64_t length) {
    T best = data[0];
    int64_t start = 0;
    One nans = 0;
    for (int64_t leaf = 0; leaf < length; leaf += kLeaf) {
      One extreme = best, reached_at = 0;
      walk(leaf, length - leaf < kLeaf ? length : leaf + kLeaf, [&](auto at) {
        const auto x = at.load(data);
        const One top = Row<T>::fold(kBetter, x);
        reached_at = if_worse(extreme, top, One(static_cast<T>(at.offset - leaf)), reached_at);
        extreme = kBetter(top, extreme);
        nans = with_nans_of(x, nans);
      });
      const One value = Row<T>::across(kBetter, extreme);
      const T offset = least(if_worse(extreme, value, One(T{kLeaf}), reached_at));
      start = value.registers[0][0] != best ? leaf + static_cast<int64_t>(offset) : start;
      best = value.registers[0][0];
    }
    if (const T any = Row<T>::across(kPlus, nans).registers[0][0]; any != any) {
      int64_t i = 0;
      while (i + 1 < length && data[i] == data[i]) ++i;
      return i;
    }

    const int64_t count = length - start < Many::kLanes ? length - start : Many::kLanes;
    const One last = static_cast<T>(count - 1);
    One first = last;
    walk(0, count, [&](auto at) {
      using Lanes = typename decltype(at)::Lanes;
      const Lanes x = at.load(data + start);
      const Lanes offsets =
          Whole<T, Lanes::kLanes / One::kLanes>{0}.load(kOffsets.at) + static_cast<T>(at.offset);
      const Lanes hits = if_worse(x, Lanes(best), Lanes(last), offsets);
      first = lesser(Row<T>::fold(kLesser, hits), first);
    });
    return start + static_cast<int64_t>(least(first));
  }

  template <class P>
  static P if_worse(P a, P b, P then, P otherwise) {
    return kLargest ? if_less(a, b, then, otherwise) : if_less(b, a, then, otherwise);
  }

  static T least(One values) { return Row<T>::across(kLesser, values).registers[0][0]; }

  // Sets every bit of the lanes in which any register has a NaN.
  template <int N>
  static One with_nans_of(Pack<T, N> x, One nans) {
    using Values = typename One::Values;
    using Words = typename One::Words;
#pragma GCC unroll 4
    for (const Values each : x.registers) {
      nans.registers[0] = Values(Words(nans.registers[0]) | Words(each != each));
    }
    return nans;
  }

  static constexpr struct Offsets {
    T at[Many::kLanes];
    constexpr Offsets() : at{} {
      for (int i = 0; i < Many::kLanes; ++i) at[i] = static_cast<T>(i);
    }
  } kOffsets{};
};

template <class T, bool kLargest>
[[gnu::flatten]] void search(const T* data, int64_t rows, int64_t length, int64_t* found) {
  for (int64_t row = 0; row < rows; ++row) {
    found[row] = Search<T, kLargest>::in_row(data + row * length, length);
  }
}

}  // namespace
}  // namespace plait::vector
