// The element types, under NumPy's names. NVRTC has no standard library, so nothing is included.
//
// The kernels are compiled with --fmad=false and without flushing subnormals to zero, so that
// arithmetic rounds as it does on the CPU.

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned int;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

constexpr int64 kHighestInt64 = 0x7FFFFFFFFFFFFFFF;
constexpr int64 kLowestInt64 = -kHighestInt64 - 1;

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

template <bool kCondition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool kCondition, class Then, class Else>
using Conditional = typename Choice<kCondition, Then, Else>::Type;

// The first bytes of `from`, as a `To`.
template <class To, class From>
__device__ To from_bytes(From from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

__device__ inline int64 lesser(int64 a, int64 b) { return a < b ? a : b; }

// For storage only. Each conversion to it rounds once, to nearest with ties to even.
struct float16 {
  uint16 bits;

  float16() = default;

#ifdef __CUDA_ARCH__
  __device__ explicit float16(float value) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  }
  __device__ explicit float16(double value) {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
  }
  __device__ explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
#else
  explicit float16(float value) : bits(from_bytes<uint16>(static_cast<_Float16>(value))) {}
  explicit float16(double value) : bits(from_bytes<uint16>(static_cast<_Float16>(value))) {}
  explicit operator float() const { return from_bytes<_Float16>(bits); }
#endif
};

// A closure can leave any byte in a bool array, which is undefined behaviour for C++'s bool.
struct boolean {
  uint8 byte;
};

// As in NumPy, it is aligned only as its parts are.
template <class V>
struct Complex {
  V real, imag;
};
using complex64 = Complex<float>;
using complex128 = Complex<double>;

template <class V>
__device__ bool is_nonzero(Complex<V> z) {
  return z.real != 0 || z.imag != 0;
}

template <class T>
constexpr bool kIsComplex = kIsSame<T, complex64> || kIsSame<T, complex128>;
template <class T>
constexpr bool kIsFloat = kIsSame<T, float16> || kIsSame<T, float32> || kIsSame<T, float64>;
template <class T>
constexpr bool kIsSignedInteger =
    kIsSame<T, int8> || kIsSame<T, int16> || kIsSame<T, int32> || kIsSame<T, int64>;

// The type in which arithmetic on elements of type T is done.
template <class T>
using Arithmetic =
    Conditional<kIsSame<T, float16>, float, Conditional<kIsSame<T, boolean>, bool, T>>;

template <class T>
__device__ Arithmetic<T> value_of(T element) {
  if constexpr (kIsSame<T, boolean>) {
    return element.byte != 0;
  } else {
    return static_cast<Arithmetic<T>>(element);
  }
}

// Plait's cast, as `dtypes.convert` defines it. A float becomes the nearest int32 toward zero, or
// int64 if `To` has values that int32 lacks, and then wraps. NaN becomes 0.
template <class To, class From>
__device__ To convert(From element) {
  const auto value = value_of(element);
  if constexpr (kIsComplex<To>) {
    using Part = decltype(To::real);
    if constexpr (kIsComplex<From>) {
      return {static_cast<Part>(value.real), static_cast<Part>(value.imag)};
    } else {
      return {static_cast<Part>(value), 0};
    }
  } else if constexpr (kIsComplex<From>) {
    return boolean{is_nonzero(value)};  // no other cast may lose the imaginary part
  } else if constexpr (kIsSame<To, boolean>) {
    return {value != 0};
  } else if constexpr (kIsSame<To, float16>) {
    // An integer that a float cannot hold exactly is infinite as a float16 anyway.
    return float16(static_cast<Conditional<kIsSame<From, double>, double, float>>(value));
  } else if constexpr (kIsFloat<To> || !kIsFloat<From>) {
    return static_cast<To>(value);
  } else if constexpr (kIsSame<To, uint64>) {  // its range goes beyond int64's
    if (value >= 0x1p63f) return value < 0x1p64f ? static_cast<To>(value) : ~To{0};
    return static_cast<To>(convert<int64>(value));
  } else {
    constexpr bool is_wide = sizeof(To) == 8 || kIsSame<To, uint32>;
    using Wide = Conditional<is_wide, int64, int32>;
    constexpr Wide highest = static_cast<Wide>(is_wide ? kHighestInt64 : 0x7FFFFFFF);
    constexpr float limit = is_wide ? 0x1p63f : 0x1p31f;
    const Wide inside = static_cast<Wide>(fabs(value) < limit ? value : 0);
    return static_cast<To>(value >= limit ? highest : value <= -limit ? -highest - 1 : inside);
  }
}
