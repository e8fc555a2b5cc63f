// Arithmetic on the widest registers that this file is compiled for.
//
// A Pack is several registers, and applies each operation to all. Our functions are long chains of
// dependent operations, and the processor does not look far enough ahead to overlap them itself.
#pragma once

#include <cstdint>
#include <type_traits>

#if defined(__AVX512F__)
#include <immintrin.h>
#define PLAIT_REGISTER_BYTES 64
#define PLAIT_X86(name, ...)                \
  if constexpr (sizeof(T) == 4)             \
    return _mm512_##name##_ps(__VA_ARGS__); \
  else                                      \
    return _mm512_##name##_pd(__VA_ARGS__)
#elif defined(__AVX2__)
#include <immintrin.h>
#define PLAIT_REGISTER_BYTES 32
#define PLAIT_X86(name, ...)                \
  if constexpr (sizeof(T) == 4)             \
    return _mm256_##name##_ps(__VA_ARGS__); \
  else                                      \
    return _mm256_##name##_pd(__VA_ARGS__)
#else
#define PLAIT_REGISTER_BYTES 16
#endif

namespace plait::vector {
namespace {

constexpr int kInterleaved = 4;  // registers in a full pack

template <class T>
struct Register {
  using Word = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  typedef T Values __attribute__((vector_size(PLAIT_REGISTER_BYTES)));
  typedef Word Words __attribute__((vector_size(PLAIT_REGISTER_BYTES)));
  static constexpr int kLanes = PLAIT_REGISTER_BYTES / sizeof(T);

  static Values filled(T value) { return value - Values{}; }

  static Values positions() {
    Values result{};
    for (int lane = 0; lane < kLanes; ++lane) result[lane] = static_cast<T>(lane);
    return result;
  }

#ifdef PLAIT_X86
  static Values multiply_add(Values a, Values b, Values c) { PLAIT_X86(fmadd, a, b, c); }
#else
  static Values multiply_add(Values a, Values b, Values c) { return a * b + c; }
#endif

#if PLAIT_REGISTER_BYTES == 32
  // The compiler makes two instructions of these when one side is a constant.
  static Values lesser(Values a, Values b) { PLAIT_X86(min, a, b); }
  static Values greater(Values a, Values b) { PLAIT_X86(max, a, b); }
#else
  static Values lesser(Values a, Values b) { return a < b ? a : b; }
  static Values greater(Values a, Values b) { return a > b ? a : b; }
#endif

  // These touch only the first `count` elements. The other lanes are loaded as zero.
#if PLAIT_REGISTER_BYTES == 64
  static Values load(const T* from, int count) { PLAIT_X86(maskz_loadu, (1 << count) - 1, from); }
  static void store(T* to, int count, Values a) { PLAIT_X86(mask_storeu, to, (1 << count) - 1, a); }
#elif PLAIT_REGISTER_BYTES == 32
  static __m256i mask(int count) { return __m256i(positions() < static_cast<T>(count)); }
  static Values load(const T* from, int count) { PLAIT_X86(maskload, from, mask(count)); }
  static void store(T* to, int count, Values a) { PLAIT_X86(maskstore, to, mask(count), a); }
#else
  static Values load(const T* from, int count) {
    Values result{};
    for (int lane = 0; lane < kLanes; ++lane) result[lane] = lane < count ? from[lane] : 0;
    return result;
  }
  static void store(T* to, int count, Values a) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < count) to[lane] = a[lane];
    }
  }
#endif
};

template <class T, int N = 1>
struct Pack {
  using Element = T;
  using One = Register<T>;
  using Values = typename One::Values;
  using Words = typename One::Words;
  static constexpr int kLanes = N * One::kLanes;

  Values registers[N];

  Pack() = default;

  // The compiler's own copy goes through the stack in halves, which stalls the next load.
  Pack(const Pack& other) { *this = other; }
  Pack& operator=(const Pack& other) {
#pragma GCC unroll 4
    for (int i = 0; i < N; ++i) registers[i] = other.registers[i];
    return *this;
  }

  Pack(T value) {
    for (Values& each : registers) each = One::filled(value);
  }
  template <int kOther>
    requires(kOther == 1 && N > 1)
  Pack(const Pack<T, kOther>& narrow) {
    for (Values& each : registers) each = narrow.registers[0];
  }

  template <class... Packs>
  static Pack map(auto function, const Packs&... packs) {
    Pack result;
#pragma GCC unroll 4
    for (int i = 0; i < N; ++i) result.registers[i] = function(packs.registers[i]...);
    return result;
  }

  friend Pack operator+(Pack a, Pack b) {
    return map([](auto x, auto y) { return x + y; }, a, b);
  }
  friend Pack operator-(Pack a, Pack b) {
    return map([](auto x, auto y) { return x - y; }, a, b);
  }
  friend Pack operator*(Pack a, Pack b) {
    return map([](auto x, auto y) { return x * y; }, a, b);
  }
  friend Pack operator/(Pack a, Pack b) {
    return map([](auto x, auto y) { return x / y; }, a, b);
  }
  friend Pack operator-(Pack a) {
    return map([](auto x) { return -x; }, a);
  }

  // Rounds once on some instruction sets and twice on others.
  friend Pack multiply_add(Pack a, Pack b, Pack c) { return map(One::multiply_add, a, b, c); }

  // If either is NaN, these give `b`.
  friend Pack lesser(Pack a, Pack b) { return map(One::lesser, a, b); }
  friend Pack greater(Pack a, Pack b) { return map(One::greater, a, b); }

  friend Pack if_less(Pack a, Pack b, Pack then, Pack otherwise) {
    const auto select = [](auto x, auto y, auto yes, auto no) { return x < y ? yes : no; };
    return map(select, a, b, then, otherwise);
  }

  // False if any lane of `a` is NaN.
  friend bool are_all_less(Pack a, T limit) {
    auto is_less = a.registers[0] < limit;
#pragma GCC unroll 4
    for (int i = 1; i < N; ++i) is_less &= a.registers[i] < limit;
    auto all = is_less[0];
    for (int lane = 1; lane < One::kLanes; ++lane) all &= is_less[lane];
    return all;
  }

  // Applies a function of unsigned integers to the bits.
  template <class... Packs>
  static Pack on_bits(auto function, const Packs&... packs) {
    return map([=](auto... each) { return Values(function(Words(each)...)); }, packs...);
  }

  friend Pack square_root(Pack a) {
    const auto root = [](Values x) {
      for (int i = 0; i < One::kLanes; ++i) x[i] = static_cast<T>(__builtin_sqrt(x[i]));
      return x;
    };
    return map(root, a);
  }

  friend Pack magnitude(Pack a) {
    return on_bits([](auto x, auto sign) { return x & ~sign; }, a, Pack(-0.0));
  }

  friend Pack with_sign_of(Pack source, Pack size) {
    const auto join = [](auto x, auto y, auto sign) { return (x & sign) | y; };
    return on_bits(join, source, size, Pack(-0.0));
  }
};

// A cursor: an offset into arrays of one layout, at which a whole pack is read or written.
template <class T, int N>
struct Whole {
  using Lanes = Pack<T, N>;
  static constexpr int kStep = Register<T>::kLanes;

  int64_t offset;

  Lanes load(const T* array) const {
    Lanes result;
#pragma GCC unroll 4
    for (int i = 0; i < N; ++i) {
      typename Lanes::Values one;
      __builtin_memcpy(&one, array + offset + i * kStep, sizeof one);
      result.registers[i] = one;
    }
    return result;
  }

  void store(T* array, Lanes values) const {
#pragma GCC unroll 4
    for (int i = 0; i < N; ++i) {
      const typename Lanes::Values one = values.registers[i];
      __builtin_memcpy(array + offset + i * kStep, &one, sizeof one);
    }
  }

  // The address need not be valid.
  void prefetch(const T* array, int64_t ahead) const {
    const uintptr_t start = reinterpret_cast<uintptr_t>(array) + (offset + ahead) * sizeof(T);
    for (unsigned byte = 0; byte < sizeof(Lanes); byte += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(start + byte));
    }
  }

  Lanes padded(Lanes values, T) const { return values; }
};

// A cursor at which fewer elements are left than a register holds.
template <class T>
struct Partial {
  using Lanes = Pack<T>;

  int64_t offset;
  int count;

  Lanes load(const T* array) const {
    return Lanes::map([&] { return Register<T>::load(array + offset, count); });
  }

  void store(T* array, Lanes values) const {
    Register<T>::store(array + offset, count, values.registers[0]);
  }

  void prefetch(const T*, int64_t) const {}

  // With `neutral` in the lanes that have no element.
  Lanes padded(Lanes values, T neutral) const {
    return if_less(Lanes::map(Register<T>::positions), static_cast<T>(count), values, neutral);
  }
};

// Calls `visit` with cursors of one register each, which cover the elements from `begin` to `end`.
template <class T>
void for_each_register(int64_t begin, int64_t end, auto visit) {
  for (; begin + Pack<T>::kLanes <= end; begin += Pack<T>::kLanes) visit(Whole<T, 1>{begin});
  if (begin < end) visit(Partial<T>{begin, static_cast<int>(end - begin)});
}

// The same, with full packs while they fit.
template <class T>
void for_each_pack(int64_t begin, int64_t end, auto visit) {
  constexpr int wide = Pack<T, kInterleaved>::kLanes;
  for (; begin + wide <= end; begin += wide) visit(Whole<T, kInterleaved>{begin});
  for_each_register<T>(begin, end, visit);
}

}  // namespace
}  // namespace plait::vector
