// Functions that give exact integers for some integer arguments, where CUDA's result may be one ULP
// too low. Integer arrays are computed in float64 and then truncated, which would turn that ULP
// into an error of 1. So each function here corrects the library's float64 `estimate` in those
// cases.

namespace exact {

template <class V>
__device__ V log2(V estimate, V x) {
  if constexpr (kIsSame<V, double>) {
    if (from_bytes<uint64>(x) << 12 == 0) return rint(estimate);  // a power of two
  }
  return estimate;
}

template <class V>
__device__ V log10(V estimate, V x) {
  if constexpr (kIsSame<V, double>) {
    const double whole = rint(estimate);
    if (fabs(estimate - whole) < 1e-13 && whole >= 0 && whole <= 22) {
      double power = 1;
      for (int i = 0; i < whole; ++i) power *= 10;
      if (power == x) return whole;
    }
  }
  return estimate;
}

template <class V>
__device__ V cbrt(V estimate, V x) {
  if constexpr (kIsSame<V, double>) {
    const double whole = rint(estimate);
    if (whole * whole * whole == x) return whole;
  }
  return estimate;
}

template <class V>
__device__ V hypot(V estimate, V a, V b) {
  if constexpr (kIsSame<V, double>) {
    const double whole = rint(estimate);
    if (whole > 0 && whole < 0x1p64 && whole * whole == a * a + b * b) return whole;
  }
  return estimate;
}

// A double holds every factorial up to that of 22.
__device__ inline double gamma(double estimate, double x) {
  if (!(x >= 1 && x <= 23 && x == floor(x))) return estimate;
  double factorial = 1;
  for (int i = 2; i < x; ++i) factorial *= i;
  return factorial;
}

}  // namespace exact
