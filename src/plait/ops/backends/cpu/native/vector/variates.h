// Standard variates from Philox blocks, in double whatever the dtype of the result. A
// distribution's `fill` makes kPerBlock of them from the words of a block.
#pragma once

#include "ops/backends/cpu/native/vector/circular.h"
#include "ops/backends/cpu/native/vector/interface.h"
#include "ops/backends/cpu/native/vector/philox.h"

namespace plait::vector {
namespace {

using Words = Register<double>::Words;

inline Words multiply_low_halves(Words a, uint32_t factor) {
  const Words b = Words{} + factor;
#if PLAIT_REGISTER_BYTES == 64
  return Words(_mm512_maskz_mul_epu32(0xFF, __m512i(a), __m512i(b)));
#elif PLAIT_REGISTER_BYTES == 32
  return Words(_mm256_mul_epu32(__m256i(a), __m256i(b)));
#else
  return (a & 0xFFFFFFFF) * b;
#endif
}

// The first `kBits` of a word, as a number from 0 to 1, times 2^-kSkipped.
template <int kBits, int kSkipped = 0, class P>
P leading_bits(P word) {
  const P one = kWhole<P> / (uint64_t{1} << (kBits + kSkipped));
  const auto join = [](auto bits, auto high) { return (bits & 0xFFFFFFFF) >> (32 - kBits) | high; };
  return P::on_bits(join, word, one) - one;
}

// A number in [0, 1), from 53 bits of two words.
template <class P>
P fine_fraction(P low, P high) {
  return leading_bits<32>(high) + leading_bits<21, 32>(low);
}

// -ln(1 - u), for u in [0, 1). It splits 1 - u into a power of two and a factor from 3/4 to 3/2.
template <class P>
P exponential_of(P u) {
  const P x = 1 - u;
  const P power = P::on_bits([](auto bits) { return ((bits >> 51) + 1) >> 1; }, x);
  const P n = (kWhole<P> + Format<double>::kBias) -
              P::on_bits([](auto bits, auto whole) { return bits | whole; }, power, P(kWhole<P>));
  const auto scale = [](auto bits, auto field) {
    return bits - ((field - Format<double>::kBias) << 52);
  };
  const P rest = log_of_one_plus(P::on_bits(scale, x, power) - 1);
  return multiply_add(n, Format<double>::kLn2High, multiply_add(n, Format<double>::kLn2Low, -rest));
}

template <class P>
struct Direction {
  // pi / 2, of which the first part has an exact product with a number of quarter turns.
  static constexpr double kQuarter = 0x1.921fb544p0, kQuarterLow = 0x1.0b4611a626331p-34;

  P cosine, sine;

  // For an angle from 0 to 2 pi.
  explicit Direction(P angle) {
    const P rounded = multiply_add(angle, 1 / kQuarter, kWhole<P>), n = rounded - kWhole<P>;
    const P r = multiply_add(n, -kQuarterLow, multiply_add(n, -kQuarter, angle)), square = r * r;
    const P odd = multiply_add(polynomial(square, kSineSeries), square, -kSixth);
    const P even = multiply_add(polynomial(square, kCosineSeries), square, -0.5);
    const P s = multiply_add(r * square, odd, r), c = multiply_add(square, even, 1);
    sine = turned_sine(s, c, rounded);
    cosine = turned_sine(s, c, rounded + 1);
  }
};

struct CoarseUniform {
  static constexpr int kPerBlock = 4;

  static void fill(auto word, auto store) {
    for (int i = 0; i < kPerBlock; ++i) store(i, leading_bits<24>(word(i)));
  }
};

struct FineUniform {
  static constexpr int kPerBlock = 2;

  static void fill(auto word, auto store) {
    for (int i = 0; i < kPerBlock; ++i) store(i, fine_fraction(word(2 * i), word(2 * i + 1)));
  }
};

struct StandardExponential : FineUniform {
  static void fill(auto word, auto store) {
    FineUniform::fill(word, [&](int i, auto u) { store(i, exponential_of(u)); });
  }
};

// By the Box-Muller transform.
struct StandardNormal {
  static constexpr int kPerBlock = 2;

  static void fill(auto word, auto store) {
    const auto radius = square_root(2 * exponential_of(fine_fraction(word(0), word(1))));
    const Direction direction(fine_fraction(word(2), word(3)) * 6.283185307179586);
    store(0, radius * direction.cosine);
    store(1, radius * direction.sine);
  }
};

template <class Distribution>
[[gnu::flatten]] void variates(uint64_t key, uint64_t draw, uint64_t first, int count,
                               double* out) {
  constexpr int lanes = Register<double>::kLanes, kPerBlock = Distribution::kPerBlock;
  alignas(64) double words[4][kBatch], columns[kPerBlock][kBatch];
  Words numbers{};
  for (int lane = 0; lane < lanes; ++lane) numbers[lane] = first + lane;
  int made = 0;
  for (; made < count; made += lanes, numbers += lanes) {
    Words block[] = {numbers, numbers >> 32, Words{} + draw, Words{} + (draw >> 32)};
    philox_rounds(block, key, multiply_low_halves);
    for (int i = 0; i < 4; ++i) __builtin_memcpy(words[i] + made, block + i, sizeof(Words));
  }
  for_each_pack<double>(0, made, [&](auto at) {
    Distribution::fill([&](int i) { return at.load(words[i]); },
                       [&](int i, auto values) { at.store(columns[i], values); });
  });
  for (int block = 0; block < count; ++block) {
    for (int i = 0; i < kPerBlock; ++i) out[block * kPerBlock + i] = columns[i][block];
  }
}

}  // namespace
}  // namespace plait::vector
