// Element-wise functions of complex numbers. Infinities, NaNs and signed zeros follow NumPy, which
// follows Annex G of the C standard in `exp`, `log` and `sqrt`.

namespace complexes {

template <class V>
__device__ V infinity() {
  return from_bytes<float>(0x7F800000u);
}

template <class V>
__device__ Complex<V> add(Complex<V> a, Complex<V> b) {
  return {a.real + b.real, a.imag + b.imag};
}

template <class V>
__device__ Complex<V> subtract(Complex<V> a, Complex<V> b) {
  return {a.real - b.real, a.imag - b.imag};
}

template <class V>
__device__ Complex<V> negative(Complex<V> z) {
  return {-z.real, -z.imag};
}

template <class V>
__device__ Complex<V> conjugate(Complex<V> z) {
  return {z.real, -z.imag};
}

template <class V>
__device__ Complex<V> multiply(Complex<V> a, Complex<V> b) {
  return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
}

// Smith's method, which never squares a part of the divisor, and so does not overflow early.
template <class V>
__device__ Complex<V> divide(Complex<V> a, Complex<V> b) {
  if (!is_nonzero(b)) return {a.real / fabs(b.real), a.imag / fabs(b.real)};
  if (fabs(b.real) >= fabs(b.imag)) {
    const V ratio = b.imag / b.real, scale = 1 / (b.real + b.imag * ratio);
    return {(a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale};
  }
  const V ratio = b.real / b.imag, scale = 1 / (b.imag + b.real * ratio);
  return {(a.real * ratio + a.imag) * scale, (a.imag * ratio - a.real) * scale};
}

template <class V>
__device__ Complex<V> reciprocal(Complex<V> z) {
  if (fabs(z.real) >= fabs(z.imag)) {
    const V ratio = z.imag / z.real, size = z.real + z.imag * ratio;
    return {1 / size, -ratio / size};
  }
  const V ratio = z.real / z.imag, size = z.imag + z.real * ratio;
  return {ratio / size, -1 / size};
}

template <class V>
__device__ bool equal(Complex<V> a, Complex<V> b) {
  return a.real == b.real && a.imag == b.imag;
}

template <class V>
__device__ bool is_nan(Complex<V> z) {
  return !equal(z, z);
}

template <class V>
__device__ bool is_infinite(Complex<V> z) {
  return isinf(z.real) || isinf(z.imag);
}

template <class V>
__device__ Complex<V> exponential(Complex<V> z) {
  const V x = z.real, y = z.imag;
  if (y == 0) return {exp(x), y};
  if (isinf(x) && y - y != 0)
    return x < 0 ? Complex<V>{0, copysign(V(0), y)} : Complex<V>{x, y - y};
  // A part of the result may be finite although e^x is not.
  const bool is_large = x > 80;
  const V size = exp(is_large ? x / 2 : x), rest = is_large ? size : V(1);
  return {size * cos(y) * rest, size * sin(y) * rest};
}

// A power of 4 that keeps the magnitude of `z` from overflowing, and from being subnormal.
template <class V>
__device__ V safe_scale(Complex<V> z) {
  const V largest = fmax(fabs(z.real), fabs(z.imag));
  return largest > V(0x1p100) ? V(0.25) : largest < V(0x1p-100) ? V(0x1p64) : V(1);
}

template <class V>
__device__ Complex<V> logarithm(Complex<V> z) {
  const V scale = safe_scale(z), angle = atan2(z.imag, z.real);
  const V size = hypot(z.real * scale, z.imag * scale);
  if (scale != 1 || !(size > V(0.7) && size < V(1.4))) return {log(size) - log(scale), angle};
  // Near the unit circle, rounding the magnitude would lose most of its logarithm.
  const V large = fmax(fabs(z.real), fabs(z.imag)), small = fmin(fabs(z.real), fabs(z.imag));
  return {log1p((large - 1) * (large + 1) + small * small) / 2, angle};
}

template <class V>
__device__ Complex<V> square_root(Complex<V> z) {
  const V x = z.real, y = z.imag;
  if (isinf(y)) return {infinity<V>(), y};
  if (!is_nonzero(z)) return {0, y};
  const V scale = safe_scale(z);
  const V large = sqrt((fabs(x) * scale + hypot(x * scale, y * scale)) / 2) / sqrt(scale);
  const V small = fabs(y) / (2 * large);
  return x >= 0 ? Complex<V>{large, copysign(small, y)} : Complex<V>{small, copysign(large, y)};
}

// Small whole powers are products, which are exact for Gaussian integers.
template <class V>
__device__ Complex<V> power(Complex<V> base, Complex<V> exponent) {
  constexpr Complex<V> one = {1, 0};
  const V n = exponent.real;
  if (!is_nonzero(exponent)) return one;
  if (!is_nonzero(base)) {
    const V part = n > 0 ? V(0) : infinity<V>() * 0;
    return {part, part};
  }
  if (exponent.imag != 0 || n != trunc(n) || fabs(n) >= 100) {
    return exponential(multiply(exponent, logarithm(base)));
  }
  // A product with 1 would turn an infinite part's partner into NaN.
  if (n == 1) return base;
  if (n == 2) return multiply(base, base);
  if (n == 3) return multiply(base, multiply(base, base));
  Complex<V> result = one;
  for (int bits = static_cast<int>(fabs(n)); bits != 0; bits >>= 1, base = multiply(base, base)) {
    if (bits & 1) result = multiply(result, base);
  }
  return n < 0 ? divide(one, result) : result;
}

}  // namespace complexes
