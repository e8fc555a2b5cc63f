// The functions that come from the normal distribution: erf, GELU and its derivative. Like those in
// functions.h, they have no branches, need no fused multiply-add, and pass NaN through.
#pragma once

#include "ops/backends/cpu/native/vector/functions.h"

namespace plait::vector {
namespace {

// Phi is the distribution function. GELU is least at -kDip, which is kept in two parts. At kFar,
// the lifted e^(-x^2 / 2) has just underflowed to 0.
//
// Each series is a Chebyshev interpolant, with the highest power first:
//   kErfSeries is erf(x) / x - 1 as a function of x^2, for |x| <= 1;
//   kTailSeries is e^(x^2 / 2) Phi(-x) (x + 4) - 1 / 2, and
//   kSlopeSeries is e^(x^2 / 2) GELU'(-x) / (kDip - x), as functions of x / (x + 4) - 1 / 2, for
//   x >= 0. The first leaves out 1 / 2 so that it is small in the far tail, as its error then is.
template <class T>
struct Normal;

template <>
struct Normal<float> {
  static constexpr float kFar = 16.272f;
  static constexpr float kDipHigh = 0.75179154f, kDipLow = -1.211445e-08f;
  static constexpr float kErfSeries[] = {7.875875e-05f, -0.00080168643f, 0.0051890872f,
                                         -0.026854211f, 0.11283594f,     -0.37612626f,
                                         0.12837917f};
  static constexpr float kTailSeries[] = {-0.062967375f, 0.049869273f, 0.20087215f, -0.22550873f,
                                          -0.24087082f,  0.9665035f,   -1.492184f,  1.5485467f,
                                          -1.2157933f,   0.25528514f};
  static constexpr float kSlopeSeries[] = {0.0047305054f, 0.024413837f, -0.0113046f,
                                           -0.057464898f, 0.15215144f,  -0.22465447f,
                                           0.24185044f,   -0.20673195f, 0.46221125f};
};

template <>
struct Normal<double> {
  static constexpr double kFar = 38.819;
  static constexpr double kDipHigh = 0.7517915246935645, kDipLow = -1.4956759177009883e-17;
  static constexpr double kErfSeries[] = {
      -7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
      1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707,
      -0.0008548325975389692, 0.0052239776071164225,  -0.02686617064323777,
      0.11283791670945006,    -0.37612638903183543,   0.12837916709551256};
  static constexpr double kTailSeries[] = {
      -0.004019659944586449, 0.00018885277495282903, 0.014589598022857647, 0.007614703314212583,
      -0.020024998894270757, -0.020210008785074066,  0.017282693146388067, 0.033415198646325646,
      -0.010242658793076264, -0.04848737268034725,   0.002928727394709115, 0.07197526947624301,
      -0.001953660264510306, -0.11832054641006054,   0.03413612925300679,  0.20874476054802152,
      -0.22270031118928052,  -0.24128604689879782,   0.9663451982512659,   -1.4921748636775543,
      1.5485496029688752,    -1.2157932839437835,    0.25528513041575146};
  static constexpr double kSlopeSeries[] = {
      0.0004120593265514934,  0.0006387955263337602,   -0.0004363169743069037,
      -0.0014073273225345614, -4.6460687081361484e-05, 0.002058430570779464,
      0.0008571661760291039,  -0.002860478996676161,   -0.0020157420403853735,
      0.004539782795145551,   0.003623821888049583,    -0.009233885417749688,
      -0.0044741664278088985, 0.023779299102976364,    -0.009895252028863807,
      -0.057224337319565735,  0.15207920600159486,     -0.22466687962437673,
      0.24185174707140444,    -0.2067317970439139,     0.4622112440495753};
};

constexpr double kRootOfHalf = 0.7071067811865476;

// factor e^(-rate x^2), where `rate` is a power of two. The exponential would magnify the rounding
// of a square, so x is split into a short part, whose square is exact, and the rest.
template <class P>
P times_gaussian(P factor, P x, double rate) {
  constexpr auto kKept = ~typename P::One::Word{0} << (FormatOf<P>::kFractionBits / 2 + 2);
  const P high = P::on_bits([kept = kKept](auto bits) { return bits & kept; }, x);
  const Exponential<P> e(high * -rate * high, (high - x) * rate * (high + x), kLiftBits);
  return multiply_add(factor, e.rest, factor) * e.power * (1 / kLift);
}

// The lower tail at -|x|, without its factor e^(-x^2 / 2).
template <class P>
struct Tail {
  using N = Normal<typename P::Element>;

  P size, ratio;

  explicit Tail(P x) : size(lesser(N::kFar, magnitude(x))), ratio(size / (size + 4)) {}

  P series(const auto& terms) const { return polynomial(ratio - 0.5, terms); }
  P phi() const { return (series(N::kTailSeries) + 0.5) * multiply_add(ratio, -0.25, 0.25); }
  P size_times_phi() const { return multiply_add(series(N::kTailSeries), ratio, ratio * 0.5); }
  P gelu_slope() const { return series(N::kSlopeSeries) * (N::kDipHigh - size + N::kDipLow); }
};

struct Erf {
  template <class P>
  static P value(P x) {
    const P size = lesser(6, magnitude(x));  // erf(6) is 1, even as a double
    const P series = polynomial(size * size, Normal<typename P::Element>::kErfSeries);
    const P tail = times_gaussian(Tail(size * (2 * kRootOfHalf)).phi(), size, 1);
    return with_sign_of(
        x, if_less(size, 1, multiply_add(size, series, size), multiply_add(tail, -2, 1)));
  }
};

struct Gelu {
  template <class P>
  static P value(P x) {
    const Tail tail(x);
    // In float64, the reference and the GPU take erfc of a rounded x / sqrt(2). The far tail shows
    // that rounding, so it is made here too.
    const P below = sizeof(typename P::Element) == 8
                        ? times_gaussian(tail.size_times_phi(), tail.size * kRootOfHalf, 1)
                        : times_gaussian(tail.size_times_phi(), tail.size, 0.5);
    return greater(-0.0, x) - below;
  }
};

struct GeluDerivative {
  template <class P>
  static P value(P x) {
    const Tail tail(x);
    const P below = times_gaussian(tail.gelu_slope(), tail.size, 0.5);
    return if_less(x, 0, below, 1 - below);
  }
};

}  // namespace
}  // namespace plait::vector
