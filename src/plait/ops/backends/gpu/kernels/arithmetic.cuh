// Element-wise functions that C++ lacks, leaves undefined for some values, or defines otherwise
// than NumPy. Each takes values of an `Arithmetic` type, and its result is then converted.

namespace arithmetic {

// An integer as an unsigned one of at least 32 bits, in which overflow wraps around.
template <class V>
__device__ auto wrapping(V x) {
  if constexpr (kIsFloat<V>) {
    return x;
  } else {
    return static_cast<Conditional<sizeof(V) == 8, uint64, uint32>>(x);
  }
}

template <class V>
__device__ bool is_negative(V x) {
  if constexpr (kIsFloat<V> || kIsSignedInteger<V>) {
    return x < 0;
  } else {
    return false;
  }
}

template <class V>
__device__ auto absolute(V x) {
  if constexpr (kIsFloat<V>) {
    return fabs(x);
  } else {
    return is_negative(x) ? 0 - wrapping(x) : wrapping(x);
  }
}

template <class V>
__device__ auto invert(V x) {
  if constexpr (kIsSame<V, bool>) {
    return !x;
  } else {
    return ~x;
  }
}

template <class V>
__device__ bool is_nan(V x) {
  return x != x;
}

template <class V>
__device__ bool is_infinite(V x) {
  if constexpr (kIsFloat<V>) {
    return isinf(x);
  } else {
    return false;
  }
}

// A negative shift count is treated as larger than the width.
template <class V>
__device__ auto left_shift(V a, V count) {
  return wrapping(count) < 8 * sizeof(V) ? wrapping(a) << count : 0;
}

template <class V>
__device__ V right_shift(V a, V count) {
  return static_cast<V>(wrapping(count) < 8 * sizeof(V) ? a >> count : -V(is_negative(a)));
}

// C++ defines no division by zero, nor of the lowest integer by -1.
template <class V>
__device__ bool is_minus_one(V x) {
  return kIsSignedInteger<V> && x == static_cast<V>(-1);
}

template <class V>
__device__ V truncated_divide(V a, V b) {
  return b == 0 ? V(0) : is_minus_one(b) ? static_cast<V>(0 - wrapping(a)) : static_cast<V>(a / b);
}

// Takes the sign of the dividend.
template <class V>
__device__ V truncated_rest(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return fmod(a, b);
  } else {
    return static_cast<V>(b == 0 || is_minus_one(b) ? 0 : a % b);
  }
}

// Whether a division that left `rest` was rounded up by truncation.
template <class V>
__device__ bool was_rounded_up(V rest, V divisor) {
  return rest != 0 && is_negative(rest) != is_negative(divisor);
}

// Takes the sign of the divisor. Modulo zero is zero.
template <class V>
__device__ V modulo(V a, V b) {
  if (b == 0) return 0;
  const V rest = truncated_rest(a, b);
  if constexpr (kIsFloat<V>) {
    if (rest == 0) return copysign(V(0), b);
  }
  return was_rounded_up(rest, b) ? static_cast<V>(rest + b) : rest;
}

template <class V>
__device__ V floor_divide(V a, V b) {
  const V rest = truncated_rest(a, b);
  if constexpr (kIsFloat<V>) {
    // NumPy's algorithm, with the same roundings. floor(a / b) would give 10 for 1 // 0.1, not 9.
    if (b == 0) return a / b;
    V nearly = (a - rest) / b;
    if (was_rounded_up(rest, b)) nearly -= 1;
    if (nearly == 0) return copysign(V(0), a / b);
    const V whole = floor(nearly);
    return nearly - whole > V(0.5) ? whole + 1 : whole;
  } else {
    return static_cast<V>(truncated_divide(a, b) - was_rounded_up(rest, b));
  }
}

// An integer exponent must not be negative.
template <class V>
__device__ auto power(V base, V exponent) {
  if constexpr (kIsFloat<V>) {
    return exponent == 2 ? base * base : pow(base, exponent);
  } else {
    auto square = wrapping(base), result = wrapping(V(1));
    for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, square *= square) {
      if (bits & 1) result *= square;
    }
    return result;
  }
}

// NumPy takes these short cuts when all the elements have one exponent. The square root differs
// from `pow` at -0 and at minus infinity.
template <class V>
__device__ V power_by_scalar(V base, V exponent) {
  if (exponent == V(0.5)) return sqrt(base);
  return exponent == 1 ? base : exponent == -1 ? 1 / base : power(base, exponent);
}

template <class V>
__device__ V log_add_exp(V a, V b) {
  if (a == b) return a + V(0.6931471805599453);  // the difference of two infinities is NaN
  return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

// `a` and `b` hold values of type T.
template <class T, class V>
__device__ T next_after(V a, V b) {
  if constexpr (kIsSame<T, float16>) {
    if (a != a || b != b) return float16(a + b);
    if (a == b) return float16(a);
    if (a == 0) return float16(copysign(0x1p-24f, b));
    return from_bytes<float16>(
        static_cast<uint16>(float16(a).bits + ((a < b) == (a > 0) ? 1 : -1)));
  } else {
    return nextafter(a, b);
  }
}

}  // namespace arithmetic
