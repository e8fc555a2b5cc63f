// The element types, under NumPy's names. NVRTC has no standard library, so nothing is included.

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using float64 = double;

constexpr int64 kHighestInt64 = 0x7FFFFFFFFFFFFFFF;
constexpr int64 kLowestInt64 = -kHighestInt64 - 1;

// The first bytes of `from`, as a `To`.
template <class To, class From>
__device__ To from_bytes(From from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

__device__ inline int64 lesser(int64 a, int64 b) { return a < b ? a : b; }

// An IEEE float that is narrower than a double, for storage only.
//
// CuPy compiles with -ftz=true, under which every `float` instruction, even a comparison or a
// conversion, takes subnormals for zero. Doubles are spared. So no kernel uses `float` at all.
template <class Bits, int kFractionBits>
struct NarrowFloat {
  static constexpr uint64 kSign = uint64{1} << (8 * sizeof(Bits) - 1);
  static constexpr uint64 kLeastNormal = uint64{1} << kFractionBits;
  static constexpr uint64 kInfinity = kSign - kLeastNormal;

  Bits bits;

  NarrowFloat() = default;

  // Rounds to nearest, ties to even.
  __device__ explicit NarrowFloat(double value) {
    const uint64 wide = from_bytes<uint64>(value) & kHighestInt64;
    uint64 size;
    if (wide > kWideInfinity) {
      size = kInfinity | kLeastNormal >> 1;
    } else if (wide < kRebias + (kLeastNormal << kDropped)) {
      // The last place of this sum is the least subnormal, so the addition does the rounding.
      size = from_bytes<uint64>(fabs(value) + power_of_two(kLeastExponent + 52)) & (kSign - 1);
    } else {
      const uint64 half = uint64{1} << (kDropped - 1), is_odd = wide >> kDropped & 1;
      size = lesser((wide - kRebias + half - 1 + is_odd) >> kDropped, kInfinity);
    }
    bits = static_cast<Bits>(from_bytes<int64>(value) < 0 ? size | kSign : size);
  }

  // Exact.
  __device__ explicit operator double() const {
    const uint64 size = bits & (kSign - 1);
    const double value = size < kLeastNormal ? uint32(size) * power_of_two(kLeastExponent)
                         : size < kInfinity  ? from_bytes<double>((size << kDropped) + kRebias)
                                             : from_bytes<double>(size << kDropped | kWideInfinity);
    return bits & kSign ? -value : value;
  }

 private:
  static constexpr int kDropped = 52 - kFractionBits;
  static constexpr int kBias = kInfinity >> (kFractionBits + 1);
  static constexpr int kLeastExponent = 1 - kBias - kFractionBits;
  static constexpr uint64 kRebias = uint64{1023 - kBias} << 52;
  static constexpr uint64 kWideInfinity = uint64{0x7FF} << 52;

  __device__ static double power_of_two(int exponent) {
    return from_bytes<double>(uint64(1023 + exponent) << 52);
  }
};

using float16 = NarrowFloat<uint16, 10>;
using float32 = NarrowFloat<uint32, 23>;

// A closure can leave any byte in a bool array, which C++'s own bool would not survive.
struct boolean {
  uint8 byte;
};

// All arithmetic is done in 64 bits.
template <class Integer>
__device__ int64 value_of(Integer element) {
  return element;
}
__device__ inline uint64 value_of(uint64 element) { return element; }
__device__ inline double value_of(float16 element) { return static_cast<double>(element); }
__device__ inline double value_of(float32 element) { return static_cast<double>(element); }
__device__ inline double value_of(float64 element) { return element; }
