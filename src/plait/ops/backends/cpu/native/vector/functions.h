// The activations and their gradients, without branches, and accurate with or without fused
// multiply-adds. NaN passes through every one.
#pragma once

#include "ops/backends/cpu/native/vector/pack.h"

namespace plait::vector {
namespace {

// Each series is a Chebyshev interpolant, with the highest power first:
//   kExpSeries is (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2;
//   kLogSeries is (2 atanh(s) / s - 2) / s^2 as a function of s^2, for |s| <= 1 / 3.
// kLn2High is short enough that its product with any exponent is exact.
template <class T>
struct Format;

template <>
struct Format<float> {
  static constexpr int kFractionBits = 23, kBias = 127;
  static constexpr float kLargest = __FLT_MAX__;
  static constexpr float kLn2High = 0x1.62e4p-1f, kLn2Low = 0x1.7f7d1cp-20f;
  static constexpr float kExpSeries[] = {0.001392625f, 0.008363233f, 0.041666552f, 0.16666576f,
                                         0.5f};
  static constexpr float kLogSeries[] = {0.268515f, 0.2823662f, 0.4000756f, 0.6666664f};
};

template <>
struct Format<double> {
  static constexpr int kFractionBits = 52, kBias = 1023;
  static constexpr double kLargest = __DBL_MAX__;
  static constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
  static constexpr double kExpSeries[] = {2.5100472505694996e-08, 2.7620201591031547e-07,
                                          2.7557268276905696e-06, 2.4801521057868204e-05,
                                          0.00019841269863171557, 0.0013888888917367081,
                                          0.008333333333330039,   0.041666666666623824,
                                          0.16666666666666669,    0.5000000000000001};
  static constexpr double kLogSeries[] = {
      0.1616404561194353,  0.08800738486144674, 0.12001072809590713, 0.13314144209654935,
      0.15385570064958623, 0.18181789436132859, 0.22222222717427864, 0.2857142856710876,
      0.40000000000014585, 0.6666666666666666};
};

template <class P>
using FormatOf = Format<typename P::Element>;

constexpr double kLn2 = 0.6931471805599453;

// From this value upwards, consecutive floats differ by 1.
template <class P>
constexpr double kWhole = uint64_t{1} << FormatOf<P>::kFractionBits;

// Exponentials are *lifted*: computed 2^64 times too large, so that they stay normal numbers until
// the last operation. That one then rounds a subnormal result correctly.
constexpr int kLiftBits = 64;
constexpr double kLift = 0x1p64;

constexpr double kSaturated = 40;  // 1 + e^-40 is 1, even as a double

template <class P, class T, int kTerms>
P polynomial(P x, const T (&series)[kTerms]) {
  P result = series[0];
#pragma GCC unroll 32
  for (int i = 1; i < kTerms; ++i) result = multiply_add(result, x, series[i]);
  return result;
}

// 2^lift e^x, as power * (1 + rest). The power of two must be normal, or just below, which gives 0.
template <class P>
struct Exponential {
  using F = FormatOf<P>;

  P power, rest;

  Exponential(P x, P lift) {
    const P n = take_power(x, lift);
    take_rest(multiply_add(n, -F::kLn2Low, multiply_add(n, -F::kLn2High, x)));
  }

  // For x = high + low, which has more digits than one number holds.
  Exponential(P high, P low, P lift) {
    const P n = take_power(high + low, lift);
    take_rest(multiply_add(n, -F::kLn2Low, low) + multiply_add(n, -F::kLn2High, high));
  }

  P value() const { return multiply_add(power, rest, power); }

 private:
  // Returns the integer nearest to x / ln(2).
  P take_power(P x, P lift) {
    // Adding this rounds to an integer, and leaves the power's exponent field in the lowest bits.
    const P rounder = lift + (1.5 * kWhole<P> + F::kBias);
    const P rounded = multiply_add(x, 1 / kLn2, rounder);
    power = P::on_bits([](auto bits) { return bits << F::kFractionBits; }, rounded);
    return rounded - rounder;
  }

  void take_rest(P r) { rest = multiply_add(r * r, polynomial(r, F::kExpSeries), r); }
};

// The argument at which a lifted exponential underflows to 0.
template <class P>
constexpr double kVanishing = -(FormatOf<P>::kBias + kLiftBits) * kLn2;

// kLift e^x, for x <= kSaturated.
template <class P>
P lifted_exp(P x) {
  return Exponential<P>(greater(kVanishing<P>, x), kLiftBits).value();
}

// e^-|x|
template <class P>
P decay(P x) {
  return lifted_exp(-magnitude(x)) * (1 / kLift);
}

// ln(1 + x), for x from -1/2 to 1. It is 2 atanh(s), arranged so that the error of s hardly counts.
template <class P>
P log_of_one_plus(P x) {
  const P s = x / (x + 2), square = s * s;
  return multiply_add(s, multiply_add(square, polynomial(square, FormatOf<P>::kLogSeries), -x), x);
}

// ln(x / kLift), for a finite x >= kLift. Anything less gives NaN.
template <class P>
P log_of_lifted(P x) {
  using F = FormatOf<P>;
  const auto fraction = [](auto bits, auto one) {
    return (bits & typename P::One::Word(kWhole<P> - 1)) | one;
  };
  const auto exponent = [](auto bits, auto whole) { return bits >> F::kFractionBits | whole; };
  const P n = P::on_bits(exponent, x, P(kWhole<P>)) - (kWhole<P> + F::kBias + kLiftBits);
  const P m = P::on_bits(fraction, x, P(1));
  const P result =
      multiply_add(n, F::kLn2High, multiply_add(n, F::kLn2Low, log_of_one_plus(m - 1)));
  return if_less(P(kLift / 2), x, result, __builtin_nan(""));
}

// e^x for x <= kSaturated, as `scaled * unit`. A gradient multiplies by `unit` last, since a large
// head can make a normal number of a slope that is not one.
template <class P>
struct Scaled {
  static constexpr double kTiny = -47;  // even lifted, e^kTiny is below 1 / 4

  P scaled, unit;

  explicit Scaled(P x)
      : scaled(Exponential<P>(greater(kVanishing<P>, x), if_less(x, kTiny, kLiftBits, 0)).value()),
        unit(if_less(x, kTiny, 1 / kLift, 1)) {}
};

// The sigmoid's gradient, times a factor of at most 4.
template <class P>
P bell(P x, double factor, P head) {
  const auto [scaled, unit] = Scaled(-magnitude(x));
  const P e = scaled * unit;
  return scaled * factor / multiply_add(e, e + 2, 1) * head * unit;
}

struct Exp {
  template <class P>
  static P value(P x) {
    constexpr double overflowing = (FormatOf<P>::kBias + 2) * kLn2;
    x = lesser(overflowing, greater(kVanishing<P>, x));
    return Exponential<P>(x, if_less(x, 0, kLiftBits, -2)).value() * if_less(x, 0, 1 / kLift, 4);
  }
};

struct Relu {
  template <class P>
  static P value(P x) {
    return greater(0, x) + 0;  // which turns -0 into 0
  }

  template <class P>
  static P gradient(P x, P head) {
    return if_less(0, x, head, value(x));  // not a product, since `head` may be infinite
  }
};

struct Sigmoid {
  template <class P>
  static P value(P x) {
    const P lifted = lifted_exp(lesser(kSaturated, x));
    return lifted / (lifted + kLift);
  }

  template <class P>
  static P gradient(P x, P head) {
    return bell(x, 1, head);
  }
};

struct Tanh {
  template <class P>
  static P value(P x) {
    const Exponential<P> e(lesser(kSaturated, magnitude(x + x)), 0);
    const P less_one = multiply_add(e.power, e.rest, e.power - 1);
    return with_sign_of(x, less_one / (less_one + 2));
  }

  template <class P>
  static P gradient(P x, P head) {
    return bell(x + x, 4, head);
  }
};

struct Softrelu {
  template <class P>
  static P value(P x) {
    return greater(0, x) + log_of_one_plus(decay(x));
  }

  template <class P>
  static P gradient(P x, P head) {
    const auto [scaled, unit] = Scaled(lesser(kSaturated, x));
    return scaled / multiply_add(scaled, unit, 1) * head * unit;
  }
};

struct Softsign {
  template <class P>
  static P value(P x) {
    const P size = lesser(FormatOf<P>::kLargest, magnitude(x));
    return with_sign_of(x, size / (size + 1));
  }

  template <class P>
  static P gradient(P x, P head) {
    const P root = 1 / (magnitude(x) + 1);
    return root * head * root;
  }
};

}  // namespace
}  // namespace plait::vector
