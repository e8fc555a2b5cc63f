// Reductions along the middle axis of (outer, length, inner), in one launch.
//
// A member folds each batch pairwise, and its team then folds the members' totals. If a line is cut
// into segments, the block that finishes last folds their totals, in the order of the segments. So
// the order of all operations depends on the shape alone.
//
// A reduction has a `Total` type, its `identity`, the `term` that an element gives, `combine`, and
// the `result` that a total gives.
#include "keys.cuh"
#include "tiles.cuh"

namespace reducing {

using namespace keys;
using namespace teams;

template <class TotalType>
struct Plain {
  using Total = TotalType;
  using Result = Total;
  static constexpr bool kIsSum = false;

  template <class T>
  __device__ static Total term(T element, int64) {
    return static_cast<Total>(value_of(element));
  }
  __device__ static Result result(Total total) { return total; }
};

// Integers are added and multiplied without a sign, so that overflow wraps.
template <class T>
using Wrapping = Conditional<kIsFloat<T>, Arithmetic<T>, uint64>;

template <class T>
struct Sum : Plain<Wrapping<T>> {
  static constexpr bool kIsSum = true;
  __device__ static Wrapping<T> identity() { return 0; }
  __device__ static Wrapping<T> combine(Wrapping<T> a, Wrapping<T> b) { return a + b; }
};

template <class T>
struct Prod : Plain<Wrapping<T>> {
  __device__ static Wrapping<T> identity() { return 1; }
  __device__ static Wrapping<T> combine(Wrapping<T> a, Wrapping<T> b) { return a * b; }
};

template <class T>
struct SumOfAbs : Sum<T> {
  __device__ static Arithmetic<T> term(T element, int64) { return fabs(value_of(element)); }
};

// In double, where the square of a float neither overflows nor vanishes.
template <class T>
struct SumOfSquares : Sum<double> {
  __device__ static double term(T element, int64) {
    const double value = value_of(element);
    return value * value;
  }
};

// The sum of the elements, and that of their squares.
template <class T>
struct Moments {
  struct Total {
    T sum, squares;
  };
  using Result = Total;
  static constexpr bool kIsSum = false;

  __device__ static Total identity() { return {0, 0}; }
  __device__ static Total term(T element, int64) { return {element, element * element}; }
  __device__ static Total combine(Total a, Total b) {
    return {a.sum + b.sum, a.squares + b.squares};
  }
  __device__ static Result result(Total total) { return total; }
};

// NaN beats every number, for the smallest as for the largest.
template <class T, bool kLargest>
struct Extreme : Plain<Conditional<kIsSame<T, boolean>, uint8, Arithmetic<T>>> {
  using Total = Conditional<kIsSame<T, boolean>, uint8, Arithmetic<T>>;

  __device__ static Total identity() {
    if constexpr (kIsFloat<T>) {
      return from_bytes<float>(kLargest ? 0xFF800000u : 0x7F800000u);  // an infinity
    } else {
      constexpr Key<T> lowest = kIsSignedInteger<T> ? kTopBit<T> : 0;
      return static_cast<Total>(kLargest ? lowest : lowest - 1);
    }
  }
  __device__ static Total combine(Total a, Total b) {
    return (kLargest ? b > a : b < a) || b != b ? b : a;
  }
};

template <class T>
using Max = Extreme<T, true>;
template <class T>
using Min = Extreme<T, false>;

template <class Base>
struct SkippingNan : Base {
  template <class T>
  __device__ static typename Base::Total term(T element, int64) {
    const auto value = value_of(element);
    return value == value ? value : Base::identity();
  }
};

template <class T>
using Nansum = SkippingNan<Sum<T>>;
template <class T>
using Nanprod = SkippingNan<Prod<T>>;
template <class T>
using Nanmax = SkippingNan<Max<T>>;

// The position of the first NaN, or else of the first of the best elements.
template <class T, bool kLargest>
struct FirstBest {
  struct Total {
    Key<T> merit;
    int64 position;
  };
  using Result = int64;
  static constexpr bool kIsSum = false;

  __device__ static Total identity() { return {0, kHighestInt64}; }
  __device__ static Total term(T element, int64 position) {
    const Key<T> key = key_of(element);
    const bool is_nan = kIsFloat<T> && key == kHighestKey<T>;
    return {kLargest || is_nan ? key : kHighestKey<T> - key, position};
  }
  __device__ static Total combine(Total a, Total b) {
    return b.merit > a.merit || (b.merit == a.merit && b.position < a.position) ? b : a;
  }
  __device__ static Result result(Total total) { return total.position; }
};

template <class T>
using Argmax = FirstBest<T, true>;
template <class T>
using Argmin = FirstBest<T, false>;

// Accumulates totals one at a time, as RunningSum does for sums.
template <class R>
struct RunningFold {
  typename R::Total total;

  __device__ explicit RunningFold(typename R::Total start) : total(start) {}
  __device__ void add(typename R::Total more) { total = R::combine(total, more); }
  __device__ typename R::Total value() const { return total; }
};

// `load(line, slots)` gives a Batch. `partials` and `arrivals` are used only if there are several
// segments.
template <class R, class Load>
__device__ __forceinline__ void fold_lines(const Tiling& tiling, Load load,
                                           typename R::Total* partials, uint32* arrivals,
                                           typename R::Result* out) {
  using Total = typename R::Total;
  using Running = Conditional<R::kIsSum, RunningSum<Total>, RunningFold<R>>;
  const auto combine = [](Total a, Total b) { return R::combine(a, b); };

  tiling.each_tile([&](const Share& share) {
    const Line line = share.line(tiling.length);
    Running own(R::identity());
    share.each_batch([&](const Slots& slots) {
      if (slots.room == 0) return;
      const auto batch = load(line, slots);
      const auto term = [&](int slot) -> Total {
        return slots.has(slot) ? R::term(batch[slot], slots.position(slot)) : R::identity();
      };
      own.add(fold_slots(term, combine));
    });
    Total total = share.team.reduce(own.value(), combine);

    if (const int64 segments = tiling.segments; segments > 1) {
      if (share.leads()) partials[share.line(segments).at(share.segment)] = total;
      if (!is_last_block(&arrivals[share.group], segments)) return;
      own = Running(R::identity());
      share.each_summary(partials, segments, segments, [&](Total partial) { own.add(partial); });
      total = share.team.reduce(own.value(), combine);
    }
    if (share.leads()) out[share.line(1).start] = R::result(total);
  });
}

template <class R, class T>
LINE_KERNEL(T, 4)
reduce(Tiling tiling, const T* __restrict__ data, typename R::Total* partials, uint32* arrivals,
       typename R::Result* out) {
  const auto load = [=](const Line& line, const Slots& slots) { return line.load(data, slots); };
  fold_lines<R>(tiling, load, partials, arrivals, out);
}

}  // namespace reducing
