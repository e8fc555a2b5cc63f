// What CuPy's kernels expect of NVRTC, for a host compiler. This header is precompiled.
#include <cassert>
#include <cstddef>
#include <type_traits>

#include "cuda_on_host.h"
#include "entry.h"

#define __CUDACC_VER_MAJOR__ 13
#define __host__
#define __noinline__
#define __constant__

template <class To, class From>
To same_bits(From value) {
  return __builtin_bit_cast(To, value);
}

inline int __float_as_int(float x) { return same_bits<int>(x); }
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }

template <class T>
concept Number = std::is_arithmetic_v<T>;

template <Number A, Number B>
auto min(A a, B b) {
  return b < a || a != a ? b : a;
}
template <Number A, Number B>
auto max(A a, B b) {
  return b > a || a != a ? b : a;
}

#include <cupy/math_constants.h>
#include <cupy/atomics.cuh>
#include <cupy/carray.cuh>
#include <cupy/complex.cuh>
