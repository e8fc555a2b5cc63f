// Random numbers from Philox. Block b of draw d is Philox of the counter (b, d), so any element
// can be computed alone, by any thread (P5).
#include "ops/backends/cpu/native/formulas.h"
#include "ops/backends/cpu/native/instruction_sets.h"
#include "ops/backends/cpu/native/vector/philox.h"

namespace plait {
namespace {

using vector::kBatch;

struct Block {
  uint32_t word[4];

  uint64_t pair(int i) const { return word[2 * i] | uint64_t{word[2 * i + 1]} << 32; }
  // In [0, 1).
  double fine_fraction(int i) const { return static_cast<int64_t>(pair(i) >> 11) * 0x1p-53; }
};

void philox(uint64_t key, uint64_t draw, uint64_t first, int count, Block* blocks) {
  for (int i = 0; i < count; ++i) {
    uint64_t words[] = {first + i, (first + i) >> 32, draw, draw >> 32};
    vector::philox_rounds(words, key, [](uint32_t a, uint32_t b) { return uint64_t{a} * b; });
    std::ranges::copy(words, blocks[i].word);
  }
}

// A distribution takes kPerBlock standard variates from each block. Its `finish` turns a variate
// and two parameters into an element.
template <class T>
struct Uniform {
  using Parameter = T;
  using Variate = double;
  static constexpr int kPerBlock = sizeof(T) == 8 ? 2 : 4;
  static constexpr double kCost = 4.0 / kPerBlock;

  // This form cannot overflow. Rounding can reach `high`, which is not in the range.
  static T finish(double u, Value<T> low, Value<T> high) {
    const T element = convert<T>(low * (1 - u) + high * u);
    return (element >= high) | (element < low) ? convert<T>(low) : element;
  }
};

template <class T>
struct Normal {
  using Parameter = double;
  using Variate = double;
  static constexpr int kPerBlock = 2;
  static constexpr double kCost = 4;

  static T finish(double z, double mean, double deviation) {
    return convert<T>(mean + deviation * z);
  }
};

template <class T>
struct Exponential {
  using Parameter = double;
  using Variate = double;
  static constexpr int kPerBlock = 2;
  static constexpr double kCost = 4;

  static T finish(double e, double scale, double rate) { return convert<T>(e * scale / rate); }
};

// Rejection sampling. The element's block seeds a stream of as many more blocks as it needs.
template <class T, class Method>
struct ByRejection {
  using Parameter = double;
  using Variate = Block;
  static constexpr int kPerBlock = 1;
  static constexpr double kCost = 80;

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

  static T finish(const Block& block, int64_t low, int64_t high) {
    const __uint128_t range = uint64_t(high) - uint64_t(low);
    const __uint128_t scaled = range * block.pair(1) + (range * block.pair(0) >> 64);
    return static_cast<T>(uint64_t(low) + uint64_t(scaled >> 64));
  }
};

// Each pair of parameters serves a consecutive `group` of elements.
template <class Distribution, class T, class Parameter>
PLAIT_VECTORISED void finish(const typename Distribution::Variate* variates, const Parameter* as,
                             const Parameter* bs, int64_t group, int64_t first, int64_t last,
                             T* out) {
  for (int64_t i = first, pair = first / group; i < last; ++pair) {
    const Value<Parameter> a = as[pair], b = bs[pair];
    for (const int64_t stop = std::min(last, (pair + 1) * group); i < stop; ++i) {
      out[i] = Distribution::finish(variates[i - first], a, b);
    }
  }
}

// The output is contiguous.
template <class T, class Distribution>
class Draw final : public RangeKernel {
  using Variate = typename Distribution::Variate;
  using Source = void (*)(uint64_t key, uint64_t draw, uint64_t first, int count, Variate* out);

 public:
  Draw(Source source, nb::handle seed, nb::handle a, nb::handle b, nb::handle out)
      : source_(source),
        seed_(seed),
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
    Variate variates[kElements];
    for (int64_t first = begin; first < end; first += kElements) {
      const int64_t last = std::min(first + kElements, end);
      const auto count = static_cast<int>(ceil_div(last - first, kPerBlock));
      source_(seed[0], seed[1], first / kPerBlock, count, variates);
      finish<Distribution>(variates, a_.in<Parameter>(slots), b_.in<Parameter>(slots), group_,
                           first, last, out_.in<T>(slots));
    }
  }

  Source source_;
  Place seed_, a_, b_, out_;
  int64_t group_;
};

Step random_step(std::string_view instruction_set, std::string_view name, nb::handle seed,
                 nb::handle a, nb::handle b, nb::handle out) {
  const vector::InstructionSet& set = set_named(instruction_set);
  return with_type(dtype_of(out), [&]<class T>() -> Step {
    const auto make = [&]<class Distribution>(Distribution, auto source) {
      return make_step<Draw<T, Distribution>>(source, seed, a, b, out);
    };
    if constexpr (Floating<T>) {
      const auto uniform = sizeof(T) == 8 ? set.fine_uniform : set.coarse_uniform;
      if (name == "uniform") return make(Uniform<T>{}, uniform);
      if (name == "normal") return make(Normal<T>{}, set.normal);
      if (name == "exponential") return make(Exponential<T>{}, set.exponential);
      if (name == "gamma") return make(ByRejection<T, formulas::GammaDraw>{}, philox);
      if (name == "poisson") return make(ByRejection<T, formulas::PoissonDraw>{}, philox);
    } else if constexpr (std::is_integral_v<T>) {
      if (name == "randint") return make(Integers<T>{}, philox);
    }
    throw std::invalid_argument("no such distribution for this dtype");
  });
}

}  // namespace

void bind_random(nb::module_& module) { module.def("random_step", random_step); }

}  // namespace plait
