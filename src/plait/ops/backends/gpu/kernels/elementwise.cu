// The element-wise functions for which CuPy has nothing with exactly our meaning.

namespace elementwise {

// Dividing by zero gives zero, and the lowest integer over -1 wraps. C++ defines neither.
__device__ inline int64 quotient(int64 a, int64 b) {
  return b == 0 ? 0 : b == -1 ? static_cast<int64>(0 - static_cast<uint64>(a)) : a / b;
}
__device__ inline uint64 quotient(uint64 a, uint64 b) { return b == 0 ? 0 : a / b; }

// These have the sign of the dividend.
__device__ inline int64 rest_of(int64 a, int64 b) { return b == 0 || b == -1 ? 0 : a % b; }
__device__ inline double rest_of(double a, double b) { return fmod(a, b); }

// Whether a division that left `rest` was rounded up by truncation.
template <class Value>
__device__ bool was_rounded_up(Value rest, Value divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

struct TruncatedDivide {
  __device__ static int64 of(int64 a, int64 b) { return quotient(a, b); }
  __device__ static uint64 of(uint64 a, uint64 b) { return quotient(a, b); }
};

// Takes the sign of the divisor. Modulo zero is zero.
struct Modulo {
  __device__ static int64 of(int64 a, int64 b) {
    const int64 rest = rest_of(a, b);
    return was_rounded_up(rest, b) ? rest + b : rest;
  }

  __device__ static uint64 of(uint64 a, uint64 b) { return b == 0 ? 0 : a % b; }

  __device__ static double of(double a, double b) {
    if (b == 0) return 0;
    const double rest = rest_of(a, b);
    return rest == 0 ? copysign(0.0, b) : was_rounded_up(rest, b) ? rest + b : rest;
  }
};

template <class T>
struct FloorDivide {
  __device__ static int64 of(int64 a, int64 b) {
    return quotient(a, b) - was_rounded_up(rest_of(a, b), b);
  }

  __device__ static uint64 of(uint64 a, uint64 b) { return quotient(a, b); }

  // NumPy's method, rounding for rounding. floor(a / b) would make 1 // 0.1 ten, and not nine.
  __device__ static double of(double a, double b) {
    if (b == 0) return a / b;
    const double rest = rest_of(a, b);
    double nearly = rounded(rounded(a - rest) / b);
    if (was_rounded_up(rest, b)) nearly = rounded(nearly - 1);
    if (nearly == 0) return copysign(0.0, a / b);
    const double whole = floor(nearly);
    return rounded(nearly - whole) > 0.5 ? whole + 1 : whole;
  }

  // NumPy works in float32 for both narrow types. A double has enough bits that one operation on
  // it, rounded again, gives just what the float32 operation does.
  __device__ static double rounded(double value) {
    return sizeof(T) == 8 ? value : value_of(float32(value));
  }
};

template <class T, class Function>
__device__ void combine(const Geometry<3>& geometry, Input a, Input b, char* out) {
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    const auto result = Function::of(value_of(a.load<T>(at.in[0])), value_of(b.load<T>(at.in[1])));
    store(out, at.in[2], static_cast<T>(result));
  }
}

template <class T>
KERNEL truncated_divide(IN_PLACE Geometry<3> geometry, Input a, Input b, char* out) {
  combine<T, TruncatedDivide>(geometry, a, b, out);
}

template <class T>
KERNEL modulo(IN_PLACE Geometry<3> geometry, Input a, Input b, char* out) {
  combine<T, Modulo>(geometry, a, b, out);
}

template <class T>
KERNEL floor_divide(IN_PLACE Geometry<3> geometry, Input a, Input b, char* out) {
  combine<T, FloorDivide<T>>(geometry, a, b, out);
}

// One of the `formulas`. Those with fewer than three inputs ignore the others.
template <class Formula, class T>
KERNEL evaluate(IN_PLACE Geometry<4> geometry, Input a, Input b, Input c, char* out) {
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    auto value = value_of(a.load<T>(at.in[0]));
    if constexpr (Formula::kInputs == 1) {
      value = Formula{}(value);
    } else if constexpr (Formula::kInputs == 2) {
      value = Formula{}(value, value_of(b.load<T>(at.in[1])));
    } else {
      value = Formula{}(value, value_of(b.load<T>(at.in[1])), value_of(c.load<T>(at.in[2])));
    }
    store(out, at.in[3], static_cast<T>(value));
  }
}

// As `convert` does on the CPU.
template <class From, class To>
KERNEL to_integer(IN_PLACE Geometry<2> geometry, Input source, char* out) {
  constexpr bool is_unsigned = To(-1) > To(1), is_wide = sizeof(To) + is_unsigned > 4;
  constexpr int64 highest = is_wide ? kHighestInt64 : 0x7FFFFFFF;
  constexpr double limit = is_wide ? 0x1p63 : 0x1p31;
  for (int64 i = first_item(); i < geometry.size; i += item_step()) {
    const auto at = geometry.places(i);
    const double value = value_of(source.load<From>(at.in[0]));
    uint64 whole = fabs(value) < limit ? static_cast<int64>(value)
                   : value > 0         ? highest
                   : value < 0         ? -highest - 1
                                       : 0;
    if (is_unsigned && sizeof(To) == 8 && value >= limit) {
      whole = value < 2 * limit ? static_cast<uint64>(value) : ~uint64{0};
    }
    store(out, at.in[1], static_cast<To>(whole));
  }
}

}  // namespace elementwise
