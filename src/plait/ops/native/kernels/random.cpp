// Random numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Block b of draw d is the
// cipher of the counter (b, d), so any element can be computed alone, by any thread (P5).
#include <nanobind/stl/string_view.h>

#include <numbers>

#include "ops/native/kernels/formulas.h"
#include "ops/native/kernels/kernels.h"

namespace plait {
namespace {

constexpr int kBatch = 64;  // blocks that are made together

struct Block {
  uint32_t word[4];

  uint64_t pair(int i) const { return word[2 * i] | uint64_t{word[2 * i + 1]} << 32; }
  // In [0, 1).
  double coarse_fraction(int i) const { return static_cast<int32_t>(word[i] >> 8) * 0x1p-24; }
  double fine_fraction(int i) const { return static_cast<int64_t>(pair(i) >> 11) * 0x1p-53; }
};

PLAIT_VECTORISED void philox(uint64_t key, uint64_t draw, uint64_t first, int count,
                             Block* blocks) {
  for (int i = 0; i < count; ++i) {
    const uint64_t block = first + i;
    auto c0 = uint32_t(block), c1 = uint32_t(block >> 32), c2 = uint32_t(draw),
         c3 = uint32_t(draw >> 32);
    auto k0 = uint32_t(key), k1 = uint32_t(key >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
      const uint64_t p0 = uint64_t{0xD2511F53} * c0, p1 = uint64_t{0xCD9E8D57} * c2;
      c0 = uint32_t(p1 >> 32) ^ c1 ^ k0;
      c1 = uint32_t(p1);
      c2 = uint32_t(p0 >> 32) ^ c3 ^ k1;
      c3 = uint32_t(p0);
    }
    uint32_t* word = blocks[i].word;
    word[0] = c0, word[1] = c1, word[2] = c2, word[3] = c3;
  }
}

// A distribution turns a block into kPerBlock variates, and a variate and its two parameters into
// an element.
template <class T>
struct Uniform {
  using Parameter = T;
  using Variate = double;
  static constexpr int kPerBlock = sizeof(T) == 8 ? 2 : 4;
  static constexpr double kCost = 3;

  static void fill(const Block& block, double* variates) {
    for (int i = 0; i < kPerBlock; ++i) {
      variates[i] = sizeof(T) == 8 ? block.fine_fraction(i) : block.coarse_fraction(i);
    }
  }

  // This form cannot overflow. Rounding can reach `high`, which is not in the range.
  static T finish(double u, Value<T> low, Value<T> high) {
    const T element = convert<T>(low * (1 - u) + high * u);
    return element >= high || element < low ? convert<T>(low) : element;
  }
};

// By the Box-Muller transform.
template <class T>
struct Normal {
  using Parameter = double;
  using Variate = double;
  static constexpr int kPerBlock = 2;
  static constexpr double kCost = 20;

  static void fill(const Block& block, double* variates) {
    const double radius = std::sqrt(-2 * std::log(1 - block.fine_fraction(0)));
    const double angle = 2 * std::numbers::pi * block.fine_fraction(1);
    variates[0] = radius * std::cos(angle);
    variates[1] = radius * std::sin(angle);
  }

  static T finish(double z, double mean, double deviation) {
    return convert<T>(mean + deviation * z);
  }
};

template <class T>
struct Exponential {
  using Parameter = double;
  using Variate = double;
  static constexpr int kPerBlock = 2;
  static constexpr double kCost = 10;

  static void fill(const Block& block, double* variates) {
    for (int i = 0; i < kPerBlock; ++i) variates[i] = 0 - std::log(1 - block.fine_fraction(i));
  }

  static T finish(double e, double scale, double rate) { return convert<T>(e * scale / rate); }
};

// The element's block is the key and the draw number of as many more as the method needs.
template <class T, class Method>
struct ByRejection {
  using Parameter = double;
  using Variate = Block;
  static constexpr int kPerBlock = 1;
  static constexpr double kCost = 80;

  static void fill(const Block& block, Block* variates) { *variates = block; }

  static T finish(const Block& own, double a, double b) {
    const auto blocks = [&](int number) {
      Block block;
      philox(own.pair(0), own.pair(1), number, 1, &block);
      return block;
    };
    return convert<T>(Method{}(blocks, a, b));
  }
};

// Scales all 128 bits to the range, which leaves a bias below 2^-64 and needs no rejection loop.
template <class T>
struct Integers {
  using Parameter = int64_t;
  using Variate = Block;
  static constexpr int kPerBlock = 1;
  static constexpr double kCost = 6;

  static void fill(const Block& block, Block* variates) { *variates = block; }

  static T finish(const Block& block, int64_t low, int64_t high) {
    const __uint128_t range = uint64_t(high) - uint64_t(low);
    const __uint128_t scaled = range * block.pair(1) + (range * block.pair(0) >> 64);
    return static_cast<T>(uint64_t(low) + uint64_t(scaled >> 64));
  }
};

// The output is contiguous. Each pair of parameters serves an equal, consecutive group of elements.
template <class T, class Distribution>
class Draw final : public RangeKernel {
 public:
  Draw(nb::handle seed, nb::handle a, nb::handle b, nb::handle out)
      : seed_(seed),
        a_(a),
        b_(b),
        out_(out),
        group_(size_of(out) / std::max<int64_t>(size_of(a), 1)) {
    cut(size_of(out), Distribution::kCost, kElements);
  }

 private:
  using Parameter = typename Distribution::Parameter;
  static constexpr int kPerBlock = Distribution::kPerBlock, kElements = kBatch * kPerBlock;

  void run_range(char* const* slots, int64_t begin, int64_t end) const override {
    const uint64_t* seed = seed_.in<uint64_t>(slots);
    T* const out = out_.in<T>(slots);
    Block blocks[kBatch];
    typename Distribution::Variate variates[kElements];

    for (int64_t first = begin; first < end; first += kElements) {
      const int64_t last = std::min(first + kElements, end);
      const auto count = static_cast<int>(ceil_div(last - first, kPerBlock));
      philox(seed[0], seed[1], first / kPerBlock, count, blocks);
      for (int i = 0; i < count; ++i) Distribution::fill(blocks[i], variates + i * kPerBlock);

      for (int64_t i = first, group = first / group_; i < last; ++group) {
        const Value<Parameter> a = a_.in<Parameter>(slots)[group],
                               b = b_.in<Parameter>(slots)[group];
        for (const int64_t stop = std::min(last, (group + 1) * group_); i < stop; ++i) {
          out[i] = Distribution::finish(variates[i - first], a, b);
        }
      }
    }
  }

  Place seed_, a_, b_, out_;
  int64_t group_;
};

Step random_step(std::string_view distribution, nb::handle seed, nb::handle a, nb::handle b,
                 nb::handle out) {
  return with_type(dtype_of(out), [&]<class T>() -> Step {
    if constexpr (Floating<T>) {
      if (distribution == "uniform") return make_step<Draw<T, Uniform<T>>>(seed, a, b, out);
      if (distribution == "normal") return make_step<Draw<T, Normal<T>>>(seed, a, b, out);
      if (distribution == "exponential") return make_step<Draw<T, Exponential<T>>>(seed, a, b, out);
      if (distribution == "gamma") {
        return make_step<Draw<T, ByRejection<T, formulas::GammaDraw>>>(seed, a, b, out);
      }
      if (distribution == "poisson") {
        return make_step<Draw<T, ByRejection<T, formulas::PoissonDraw>>>(seed, a, b, out);
      }
    } else if constexpr (std::is_integral_v<T>) {
      if (distribution == "randint") return make_step<Draw<T, Integers<T>>>(seed, a, b, out);
    }
    throw std::invalid_argument("no such distribution for this dtype");
  });
}

}  // namespace

void bind_random(nb::module_& module) { module.def("random_step", random_step); }

}  // namespace plait
