// The sine and cosine of doubles, within one unit in the last place. NumPy has no vector loops for
// those. Like the functions in functions.h, they need no fused multiply-add.
#pragma once

#include "ops/backends/cpu/native/vector/functions.h"

namespace plait::vector {
namespace {

// Taylor's series of (sin r - r + r^3 / 6) / r^5 and (cos r - 1 + r^2 / 2) / r^4 in r^2, for
// |r| <= pi / 4.
constexpr double kSineSeries[] = {1 / 355687428096e3, -1 / 1307674368e3, 1 / 6227020800.0,
                                  -1 / 39916800.0,    1 / 362880.0,      -1 / 5040.0,
                                  1 / 120.0};
constexpr double kCosineSeries[] = {1 / 20922789888e3, -1 / 87178291200.0, 1 / 479001600.0,
                                    -1 / 3628800.0,    1 / 40320.0,        -1 / 720.0,
                                    1 / 24.0};

constexpr double kSixth = 1 / 6.0, kSixthLow = 0x1.5555555555555p-57;

// pi / 2 in parts. The first three have 33 bits, so their products with fewer than 2^20 quarter
// turns are exact.
constexpr double kQuarterTurn[] = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                   0x1.b839a252049c1p-104};
constexpr double kLargestReduced = 0x1p20;

// The sine of an angle that is some quarter turns beyond one with this sine and cosine. Their
// number is in the lowest bits of `turns`. Each swaps the two, and each half turn negates them.
template <class P>
P turned_sine(P sine, P cosine, P turns) {
  const auto turn = [](auto even, auto odd, auto count) {
    return (even ^ ((even ^ odd) & -(count & 1))) ^ (count >> 1 << 63);
  };
  return P::on_bits(turn, sine, cosine, turns);
}

// sin(x + extra_turns pi / 2), for x from 0 to kLargestReduced.
template <class P>
P reduced_sine(P x, double extra_turns) {
  const P turns = multiply_add(x, 1 / (kQuarterTurn[0] + kQuarterTurn[1]), kWhole<P>);
  const P n = turns - kWhole<P>;

  // The remainder is r + low, where `low` gathers the rounding errors of r.
  const P first = multiply_add(n, -kQuarterTurn[0], x);
  const P second = multiply_add(n, -kQuarterTurn[1], first);
  const P r = multiply_add(n, -kQuarterTurn[2], second);
  const P errors = multiply_add(n, -kQuarterTurn[1], first - second) +
                   multiply_add(n, -kQuarterTurn[2], second - r);
  const P low = multiply_add(n, -kQuarterTurn[3], errors);

  // Each result is its first two terms, and a tail that includes the rounding errors of those. The
  // errors of the products come out as 0 without fused multiply-adds, which costs a quarter of a
  // unit.
  const P square = r * r, square_error = multiply_add(r, r, -square);
  const P cube = r * square,
          cube_error = multiply_add(r, square_error, multiply_add(r, square, -cube));
  const P rough_sine = multiply_add(cube, -kSixth, r);
  const P rough_cosine = multiply_add(square, -0.5, 1);

  P sine_tail = multiply_add(cube, -kSixth, r - rough_sine);
  sine_tail = multiply_add(low, rough_cosine, multiply_add(cube_error, -kSixth, sine_tail));
  sine_tail = multiply_add(cube, multiply_add(square, polynomial(square, kSineSeries), -kSixthLow),
                           sine_tail);

  P cosine_tail = multiply_add(square, -0.5, 1 - rough_cosine);
  cosine_tail = multiply_add(-low, rough_sine, multiply_add(square_error, -0.5, cosine_tail));
  cosine_tail = multiply_add(square * square, polynomial(square, kCosineSeries), cosine_tail);
  return turned_sine(rough_sine + sine_tail, rough_cosine + cosine_tail, turns + extra_turns);
}

template <bool kIsCosine>
struct Circular {
  template <class P>
  static P value(P x) {
    const P size = magnitude(x);
    P result = reduced_sine(size, kIsCosine);
    if constexpr (!kIsCosine) {
      const auto negate = [](auto y, auto source, auto sign) { return y ^ (source & sign); };
      result = P::on_bits(negate, result, x, P(-0.0));
    }
    if (are_all_less(size, kLargestReduced)) [[likely]] {
      return result;
    }
    return P::map(with_unreduced, x, result);
  }

 private:
  using Values = Register<double>::Values;

  // The C library does large angles, infinities and NaN.
  [[gnu::noinline]] static Values with_unreduced(Values x, Values result) {
    for (int lane = 0; lane < Register<double>::kLanes; ++lane) {
      if (__builtin_fabs(x[lane]) < kLargestReduced) continue;
      result[lane] = kIsCosine ? __builtin_cos(x[lane]) : __builtin_sin(x[lane]);
    }
    return result;
  }
};

}  // namespace
}  // namespace plait::vector
