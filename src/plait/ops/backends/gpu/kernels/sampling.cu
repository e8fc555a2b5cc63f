// Random numbers from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Block b of draw d is the
// cipher of the counter (b, d), so a thread makes the same elements from it as the CPU does (P5).
#include "../../formulas.cuh"

namespace sampling {

struct Block {
  uint32 word[4];

  __device__ uint64 pair(int i) const { return word[2 * i] | uint64{word[2 * i + 1]} << 32; }
  // In [0, 1).
  __device__ double coarse_fraction(int i) const { return (word[i] >> 8) * 0x1p-24; }
  __device__ double fine_fraction(int i) const { return (pair(i) >> 11) * 0x1p-53; }
};

__device__ inline Block philox(uint64 key, uint64 draw, uint64 number) {
  Block block = {{uint32(number), uint32(number >> 32), uint32(draw), uint32(draw >> 32)}};
  uint32 k0 = uint32(key), k1 = uint32(key >> 32);
#pragma unroll
  for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    const uint32 c0 = block.word[0], c1 = block.word[1], c2 = block.word[2], c3 = block.word[3];
    const uint64 p0 = uint64{0xD2511F53} * c0, p1 = uint64{0xCD9E8D57} * c2;
    block = {{uint32(p1 >> 32) ^ c1 ^ k0, uint32(p1), uint32(p0 >> 32) ^ c3 ^ k1, uint32(p0)}};
  }
  return block;
}

// A distribution is made from a block, and gives kPerBlock elements, each for two parameters.
template <class T>
struct Uniform {
  using Parameter = T;
  static constexpr int kPerBlock = sizeof(T) == 8 ? 2 : 4;

  Block block;

  __device__ explicit Uniform(Block given) : block(given) {}

  // This form cannot overflow. Rounding can reach `high`, which is not in the range. It has the
  // CPU's bits only because --fmad=false keeps each product rounded.
  __device__ T element(int i, T low, T high) const {
    const double u = sizeof(T) == 8 ? block.fine_fraction(i) : block.coarse_fraction(i);
    const T drawn = convert<T>(value_of(low) * (1 - u) + value_of(high) * u);
    return value_of(drawn) >= value_of(high) || value_of(drawn) < value_of(low) ? low : drawn;
  }
};

// By the Box-Muller transform.
template <class T>
struct Normal {
  using Parameter = double;
  static constexpr int kPerBlock = 2;

  double radius, angle;

  __device__ explicit Normal(Block block)
      : radius(sqrt(-2 * log(1 - block.fine_fraction(0)))),
        angle(2 * 3.141592653589793 * block.fine_fraction(1)) {}

  __device__ T element(int i, double mean, double deviation) const {
    return convert<T>(mean + deviation * (radius * (i == 0 ? cos(angle) : sin(angle))));
  }
};

template <class T>
struct Exponential {
  using Parameter = double;
  static constexpr int kPerBlock = 2;

  Block block;

  __device__ explicit Exponential(Block given) : block(given) {}

  __device__ T element(int i, double scale, double rate) const {
    return convert<T>((0 - log(1 - block.fine_fraction(i))) * scale / rate);
  }
};

// The element's Philox block seeds as many further blocks as the rejection method needs.
template <class T, class Method>
struct ByRejection {
  using Parameter = double;
  static constexpr int kPerBlock = 1;

  Block own;

  __device__ explicit ByRejection(Block given) : own(given) {}

  __device__ Block operator()(int number) const { return philox(own.pair(0), own.pair(1), number); }

  __device__ T element(int, double a, double b) const { return convert<T>(Method{}(*this, a, b)); }
};

template <class T>
using Gamma = ByRejection<T, formulas::GammaDraw>;
template <class T>
using Poisson = ByRejection<T, formulas::PoissonDraw>;

// Scales all 128 bits to the range, which leaves a bias below 2^-64 and needs no rejection loop.
template <class T>
struct Integers {
  using Parameter = uint64;  // int64, but the range may not fit that
  static constexpr int kPerBlock = 1;

  Block block;

  __device__ explicit Integers(Block given) : block(given) {}

  __device__ T element(int, uint64 low, uint64 high) const {
    const uint64 range = high - low, middle = range * block.pair(1);
    const bool carries = middle + __umul64hi(range, block.pair(0)) < middle;
    return static_cast<T>(low + __umul64hi(range, block.pair(1)) + carries);
  }
};

// Each pair of parameters serves a `group` of consecutive elements.
template <class Distribution, class T>
KERNEL draw(Input key, Input number, Input a, Input b, Divisor<int64> group, T* out, int64 size) {
  using Parameter = typename Distribution::Parameter;
  constexpr int kPerBlock = Distribution::kPerBlock;
  using Drawn = Pack<T, kPerBlock>;
  for (int64 block = first_item(); block * kPerBlock < size; block += item_step()) {
    const Distribution distribution(philox(key.load<uint64>(), number.load<uint64>(), block));
    const int64 first = block * kPerBlock;
    Drawn drawn;
#pragma unroll
    for (int i = 0; i < kPerBlock; ++i) {
      // Scalars have no address, and need no division.
      const int64 pair =
          a.address || b.address ? group.quotient_of(lesser(first + i, size - 1)) : 0;
      const int64 at = pair * int64{sizeof(Parameter)};
      drawn.elements[i] = distribution.element(i, a.load<Parameter>(at), b.load<Parameter>(at));
    }
    if (first + kPerBlock <= size && is_aligned_for<Drawn>(out)) {
      *reinterpret_cast<Drawn*>(out + first) = drawn;
    } else {
#pragma unroll
      for (int i = 0; i < kPerBlock; ++i) {
        if (first + i < size) out[first + i] = drawn.elements[i];
      }
    }
  }
}

}  // namespace sampling
